import json
import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.testing import assert_close

from tddi import DomainRouter, RoutedAdapters
from tddi.experts import saving

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS = ["red green blue", "one two three"]
CHATS = [[{"role": "user", "content": text}] for text in TEXTS]


@pytest.fixture(scope="module")
def trained():
    return DomainRouter(width=8).learn(TEXTS[:1], domain="colours").learn(TEXTS[1:], domain="numbers")


@pytest.fixture
def routed(trained, llama, tokenizer):
    model = get_peft_model(llama(), LoraConfig(task_type="CAUSAL_LM", modules_to_save=["lm_head"]))
    model.add_adapter("team/two", LoraConfig(task_type="CAUSAL_LM", r=2, target_modules=["k_proj"]))
    for key, weights in model.named_parameters():
        if "lora_" in key or "modules_to_save" in key:
            weights.data += 0.3 * torch.randn_like(weights)
    tokenizer.padding_side = "left"
    tokenizer.chat_template = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}"
    adapters = {"colours": "team/two", "numbers": "default"}
    return RoutedAdapters(trained, model.eval(), adapters, "default", tokenizer=tokenizer)


def logits(routed):
    return routed(**routed.tokenizer.apply_chat_template(CHATS, padding=True, return_tensors="pt")).logits


def test_a_moved_folder_gives_the_same_outputs(routed, llama, tmp_path):
    routed.save_pretrained(tmp_path / "first")
    folder = shutil.move(tmp_path / "first", tmp_path / "second")
    assert {path.suffix for path in folder.rglob("*.*")} <= {".json", ".safetensors", ".lock"}
    loaded = RoutedAdapters.from_pretrained(folder, llama())
    assert (loaded.adapters, loaded.fallback, loaded.training) == (routed.adapters, "default", False)
    assert loaded.choose(CHATS) == ["team/two", "default"]
    assert_close(logits(loaded), logits(routed))
    trainable = RoutedAdapters.from_pretrained(folder, llama(), is_trainable=True)
    assert all(weights.requires_grad for key, weights in trainable.named_parameters() if "lora_" in key)


def test_only_what_an_object_read_or_wrote_is_replaced(routed, llama, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    routed.save_pretrained(tmp_path)
    loaded = RoutedAdapters.from_pretrained(tmp_path, llama())
    loaded.fallback = loaded.tokenizer = None
    loaded.save_pretrained(tmp_path)
    for other in (routed, RoutedAdapters(routed.router, routed.model)):
        with pytest.raises(FileExistsError, match="overwrite=True"):
            other.save_pretrained(tmp_path)
    assert RoutedAdapters.from_pretrained(tmp_path, llama()).tokenizer is None
    routed.save_pretrained(tmp_path, overwrite=True)
    assert RoutedAdapters.from_pretrained(tmp_path, llama()).fallback == "default"
    assert (len(list(tmp_path.glob("routed-*"))), (tmp_path / "notes.txt").read_text()) == (1, "mine")


@pytest.mark.parametrize("failing", ["adapter_model.safetensors", "settings.json", saving.MANIFEST])
def test_a_failed_save_leaves_the_old_one(routed, llama, tmp_path, monkeypatch, failing):
    routed.save_pretrained(tmp_path)
    before, write = logits(routed), saving.write_atomically

    def full_disk(path, content):
        if path.name == failing:
            raise OSError("no space")
        write(path, content)

    monkeypatch.setattr(saving, "write_atomically", full_disk)
    routed.adapters["colours"] = "__base__"
    with pytest.raises(OSError, match="no space"):
        routed.save_pretrained(tmp_path)
    assert_close(logits(RoutedAdapters.from_pretrained(tmp_path, llama())), before)


def test_what_cannot_be_opened_is_named(routed, llama, tmp_path):
    with pytest.raises(FileNotFoundError, match="not a saved RoutedAdapters"):
        RoutedAdapters.from_pretrained(tmp_path, llama())
    routed.save_pretrained(tmp_path)
    for other in (llama(layers=2), llama(width=12)):
        with pytest.raises(ValueError, match="does not fit base_model"):
            RoutedAdapters.from_pretrained(tmp_path, other)
    with pytest.raises(TypeError, match="with no adapters"):
        RoutedAdapters.from_pretrained(tmp_path, routed.model)
    next(tmp_path.rglob("adapter_model.safetensors")).write_bytes(b"")
    with pytest.raises(ValueError, match=r"damaged: adapter-\d/adapter_model"):
        RoutedAdapters.from_pretrained(tmp_path, llama())
    (tmp_path / saving.MANIFEST).write_text(json.dumps({"format": 1, "files": {"settings.json": "", "../x": ""}}))
    with pytest.raises(ValueError, match="lists other files"):
        RoutedAdapters.from_pretrained(tmp_path, llama())


def test_adapters_that_would_not_load_again_are_not_saved(routed, tmp_path):
    routed.model.add_adapter("inside", LoraConfig(target_modules="all-linear"))
    with pytest.raises(ValueError, match="lm_head is in one adapter's modules_to_save"):
        routed.save_pretrained(tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_adapter_that_names_a_module_to_import_is_refused(routed, llama, tmp_path):
    routed.model.peft_config["default"].megatron_config = {"layers": 1}
    routed.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="megatron_config"):
        RoutedAdapters.from_pretrained(tmp_path, llama())
