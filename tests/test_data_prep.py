import gzip
import json
import runpy
from pathlib import Path

import pytest

main = runpy.run_path(str(Path(__file__).parents[1] / "data_prep" / "recipes.py"))["main"]

# Test vectors of RFC 1321.
MD5_OF_A = "0cc175b9c0f1b6a831c399e269772661"
MD5_OF_ABC = "900150983cd24fb0d6963f7d28e17f72"


@pytest.fixture
def checkout(tmp_path):
    recipes = [
        ("message digest", "allrecipes.com", ["Sorts last."]),
        ("abc", "allrecipes.com", ["Mix.", "Bake."]),
        ("abcdefghijklmnopqrstuvwxyz", "example.com", ["Another site."]),
        ("no steps", "allrecipes.com", []),
        ("a", "allrecipes.com", ["Boil."]),
    ]
    for number, (url, source, directions) in enumerate(recipes):
        path = tmp_path / "index" / str(number) / "recipe.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"title": url.upper(), "url": url, "source": source, "directions": directions}))
    return tmp_path


def test_keeps_the_first_recipes_of_the_site_by_md5(checkout):
    out = checkout / "out" / "recipes.json.gz"
    main([str(checkout), str(out), "--count", "2"])
    assert list(json.loads(gzip.decompress(out.read_bytes())).items()) == [
        (MD5_OF_A, {"title": "A", "instructions": "Boil."}),
        (MD5_OF_ABC, {"title": "ABC", "instructions": "Mix.\nBake."}),
    ]
    assert out.read_bytes()[3:8] == bytes(5), "the gzip header holds a name or a time"


def test_refuses_to_write_a_short_corpus(checkout, capsys):
    with pytest.raises(SystemExit):
        main([str(checkout), str(checkout / "recipes.json.gz"), "--count", "4"])
    assert "cannot take 4 of its 3 recipes" in capsys.readouterr().err
    assert not (checkout / "recipes.json.gz").exists()
