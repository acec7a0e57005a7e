"""The built-in corpus: made-up recipes from a small grammar.

Word counts are long-tailed, and word order carries information: each verb takes its own kinds of food,
tools and finishes, and each recipe keeps returning to a few ingredients.
"""

import random
import re
from functools import cache
from itertools import accumulate, product

# A symbol's choices, most frequent first. <symbol> expands to one of that symbol's choices.
_GRAMMAR = {
    "prepare": """
        <cut> the <vegetable> into <size> <shape> with a <blade> | preheat the oven to <degrees> degrees
        | <blend> the <liquid> and <spice> in a <size> <bowl> until <blended>
        | <season> the <meat> with <spice> and <amount> of <herb>
        | <sift> the <powder> and <amount> of <spice> into a <bowl>
        | <grease> a <size> <dish> with <amount> of <fat> | <wash> the <vegetable> under cold running water
        | <cut> the <fruit> and toss with <amount> of <sweetener>
        | marinate the <meat> in the <liquid> for <hours>""",
    "cook": """
        <fry> the <meat> in a <size> <pan> over <flame> heat until <fried>
        | stir in the <vegetable> and <herb> and cook for <minutes>
        | <melt> <amount> of <fat> in a <pan> over <flame> heat
        | <boil> the <grain> in a <pot> of <liquid> until <boiled>
        | <bake> in the preheated oven until <baked> or about <minutes>
        | <pour> the <liquid> over the <vegetable> and bring to a boil
        | <fold> the <fruit> into the <mixture> with a <spoon>
        | reduce the heat and <boil> the <vegetable> for <minutes>
        | <blend> the <fat> with the <sweetener> until <blended>
        | <spread> the <mixture> evenly in the prepared <dish>
        | <fry> the <vegetable> in the hot <fat> for <minutes>""",
    "finish": """
        <garnish> with <herb> and <cheese> before serving | let the <mixture> <rest> for <minutes>
        | serve the <meat> <served> on a bed of <grain> | cover the <dish> and <chill> for at least <hours>
        | <garnish> each <portion> with <fruit> and a little <sweetener>""",
    "opening": "then | meanwhile | next | carefully | now | when ready | if you like | after that",
    "amount": "<number> <unit> | a pinch | a handful | half a cup | a dash",
    "minutes": "<number> minutes | 5 to 10 minutes | a few minutes | half an hour",
    "hours": "<number> hours | an hour | a day",
    "number": "2 | 5 | 10 | 3 | 15 | 4 | 20 | 30 | 8 | 45",
    "degrees": "350 | 375 | 400 | 325 | 425",
    "unit": "tablespoons | cups | teaspoons | ounces | grams | spoonfuls",
    "size": "large | small | medium | thick | wide | thin | heavy",
    "flame": "medium | low | high | gentle | moderate",
    "cut": "cut | chop | slice | dice | trim | shred | carve",
    "shape": "pieces | cubes | strips | wedges | rings | chunks | ribbons",
    "blade": "sharp knife | cleaver | mandoline | paring knife",
    "blend": "mix | whisk | beat | combine | blend | whip",
    "bowl": "bowl | mixing bowl | blender | jug | food processor",
    "blended": "smooth | well combined | light and fluffy | creamy | frothy",
    "season": "season | rub | coat | dust | dredge",
    "sift": "sift | measure | shake | sieve",
    "grease": "grease | brush | oil | line",
    "dish": "baking dish | cake tin | casserole | tray | loaf pan | mould",
    "wash": "rinse | wash | scrub | peel",
    "fry": "cook | fry | brown | saute | sear | grill",
    "pan": "skillet | frying pan | wok | griddle",
    "fried": "browned | no longer pink | crisp at the edges | cooked through | charred",
    "melt": "heat | melt | warm | soften",
    "boil": "simmer | boil | poach | steam | blanch | braise",
    "pot": "saucepan | pot | stockpot | kettle",
    "boiled": "tender | just soft | firm to the bite | plump",
    "bake": "bake | roast | broil | toast",
    "baked": "golden | set | bubbling | well risen | a skewer comes out clean",
    "pour": "pour | ladle | drizzle | strain",
    "fold": "fold | stir | work | swirl",
    "spoon": "wooden spoon | spatula | fork | paddle",
    "spread": "spread | press | layer | arrange",
    "mixture": "mixture | batter | dough | sauce | filling | paste | custard",
    "garnish": "sprinkle | top | garnish | finish | decorate",
    "rest": "cool | stand | rest | settle | thicken",
    "served": "hot | warm | cold | at once",
    "chill": "refrigerate | chill | freeze | store",
    "portion": "serving | plate | slice | square",
}
# Each kind of food also gets a long tail of invented names.
_FOODS = {
    "vegetable": "onion | garlic | potatoes | carrots | tomatoes | celery | mushrooms | leeks | cabbage",
    "meat": "chicken | beef | pork | salmon | turkey | lamb | shrimp | sausage",
    "fruit": "apples | berries | bananas | peaches | raisins | pears | plums",
    "liquid": "water | milk | broth | cream | wine | vinegar | lemon juice",
    "spice": "salt | pepper | cinnamon | paprika | cumin | nutmeg | ginger",
    "herb": "parsley | basil | thyme | oregano | dill | mint | sage",
    "grain": "rice | pasta | noodles | barley | lentils | couscous",
    "powder": "flour | cocoa | cornmeal | baking soda | starch",
    "fat": "butter | olive oil | margarine | lard | ghee",
    "sweetener": "sugar | honey | maple syrup | molasses | jam",
    "cheese": "cheddar | parmesan | feta | mozzarella | ricotta",
}
_INVENTED_NAMES_PER_FOOD = 240
_SENTENCES_PER_STAGE = {"prepare": (2, 3), "cook": (3, 5), "finish": (1, 2)}
_OPENING_PROBABILITY = 0.2
_SAME_FOOD_PROBABILITY = 0.5
_SYMBOL = re.compile(r"<(\w+)>")


def synthetic_recipes(count: int = 4000, seed: int = 0) -> list[str]:
    """Make up `count` recipes of 6 to 10 sentences, a sentence a line.

    A larger count extends a smaller one with the same seed, and all seeds share one language.

    >>> synthetic_recipes(3)[:2] == synthetic_recipes(2)
    True
    """
    if count < 0:
        raise ValueError(f"count must be 0 or more, got {count}")
    generator = random.Random(seed)
    return [_recipe(generator) for _ in range(count)]


def _recipe(generator: random.Random) -> str:
    rules = _rules()
    foods_in_use: dict[str, str] = {}

    def expand(symbol: str) -> str:
        if symbol in foods_in_use and generator.random() < _SAME_FOOD_PROBABILITY:
            return foods_in_use[symbol]
        choices, cumulative_weights = rules[symbol]
        [words] = generator.choices(choices, cum_weights=cumulative_weights)
        if symbol in _FOODS:
            foods_in_use[symbol] = words
        return fill(words)

    def fill(pattern: str) -> str:
        return _SYMBOL.sub(lambda match: expand(match[1]), pattern)

    sentences = []
    for stage, (fewest, most) in _SENTENCES_PER_STAGE.items():
        patterns, _ = rules[stage]
        for pattern in generator.sample(patterns, generator.randint(fewest, most)):
            opening = f"{expand('opening')} " if generator.random() < _OPENING_PROBABILITY else ""
            sentences.append(f"{opening}{fill(pattern)}.".capitalize())
    return "\n".join(sentences)


@cache
def _rules() -> dict[str, tuple[list[str], list[float]]]:
    """Each symbol's choices, with cumulative weights that follow Zipf's law."""
    names = _invented_names()
    rules = {}
    for symbol, alternatives in (_GRAMMAR | _FOODS).items():
        choices = [choice.strip() for choice in alternatives.split("|")]
        if symbol in _FOODS:
            choices += [names.pop() for _ in range(_INVENTED_NAMES_PER_FOOD)]
        rules[symbol] = choices, list(accumulate(1 / rank for rank in range(1, len(choices) + 1)))
    return rules


def _invented_names() -> list[str]:
    spellings = product("bdfgklmnprstvz", "aeiou", ("l", "mb", "nd", "r", "sk", "v"), "aeiou", ("ka", "lo", "ni"))
    names = ["".join(letters) for letters in spellings]
    random.Random(0).shuffle(names)
    return names
