import random

import pytest
from peft import LoraConfig, get_peft_model

from tddi import DomainRouter, RoutedAdapters

SPLIT = (
    "{% set has = messages[0].role == 'system' %}{% set system = messages[0].content if has else '' %}"
    "{% set turns = messages[1:] if has else messages %}"
)


def template(turn, answer="", start="", turns="messages"):
    loop = "{% for m in " + turns + " %}" + turn + "{% endfor %}"
    return SPLIT + start + loop + "{% if add_generation_prompt %}" + answer + "{% endif %}"


def instructions(system, start="", each=""):
    user = each + "[INST] " + system + "{{ m.content }} [/INST]"
    turn = "{% if m.role == 'user' %}" + user + "{% else %} {{ m.content }} </s>{% endif %}"
    return template(turn, start=start, turns="turns")


CHATML = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n", "<|im_start|>assistant\n"
HEADER = "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n"
GEMMA = "<start_of_turn>{{ 'user' if m.role == 'user' else 'model' }}\n{{ system ~ '\n\n' if has and loop.first }}"
GEMMA += "{{ m.content }}<end_of_turn>\n"
TEMPLATES = {
    "ChatML": template(*CHATML),
    "ChatML with a default": template(*CHATML, "{% if not has %}<|im_start|>system\nBe kind<|im_end|>\n{% endif %}"),
    "Llama 3": template(HEADER + "{{ m.content }}<|eot_id|>", HEADER.replace("m.role", "'assistant'"), "<s>"),
    "Llama 2": instructions("{{ '<<SYS>>\n' ~ system ~ '\n<</SYS>>\n\n' if has and loop.first }}", each="<s>"),
    "Mistral, system first": instructions("{{ system ~ '\n\n' if has and loop.first }}", "<s>"),
    "Mistral, system last": instructions("{{ system ~ '\n\n' if has and loop.index > loop.length - 2 }}", "<s>"),
    "Gemma 2": template(GEMMA, "<start_of_turn>model\n", "{{ raise_exception('no system') if has }}<s>", "turns"),
    "Gemma 3": template(GEMMA, "<start_of_turn>model\n", "<s>", "turns"),
    "Zephyr": template("<|{{ m.role }}|>\n{{ m.content }}</s>\n", "<|assistant|>\n"),
    "no end of turn": template(
        "<|{{ m.role }}|>{{ '</think>' if m.role == 'assistant' }}{{ m.content }}", "<|assistant|><think>"
    ),
    "Vicuna": template("{{ m.role | upper }}: {{ m.content }}{{ '</s>' if m.role == 'assistant' }} ", "ASSISTANT:"),
}
SYSTEMS = [None, "Help the user.", "You are a cook.\n\nStir the sauce, user!\nBake."]
TEXTS = {
    "kitchen": ["Stir the sauce until thick.", "Bake the bread until brown.", "Chop the onions and stir."],
    "court": ["The judge denied this motion.", "Counsel filed an appeal today.", "This appeal was denied."],
}


class Listener:
    """Keeps what it is asked to route."""

    def __init__(self, router, form):
        self.router, self.form = router, form

    def describe(self):
        return {"inputs": self.form}

    def route(self, inputs, **_):
        self.heard = inputs
        return self.router.route([[9]] * len(inputs))


@pytest.fixture
def lora(llama):
    model = get_peft_model(llama(), LoraConfig(), "kitchen")
    model.add_adapter("court", LoraConfig())
    return model


def random_chat(rng, takes_system):
    system = rng.choice(SYSTEMS) if takes_system else None
    roles = ["user", "assistant"] * 3
    words = ["user", "café", "[a]", "is it?", "x\ny", "<b>", "assistant", "n't ."]
    chat = [{"role": role, "content": " ".join(rng.choices(words, k=3))} for role in roles[: rng.randint(1, 6)]]
    return [{"role": "system", "content": system}, *chat] if system else chat


@pytest.mark.parametrize("name", TEMPLATES)
def test_only_the_users_turns_are_routed(router, lora, tokenizer, name):
    rng, tokenizer.chat_template = random.Random(0), TEMPLATES[name]
    listener = Listener(router, "text")
    routed = RoutedAdapters(listener, lora, tokenizer=tokenizer)
    for tokenizer.padding_side, prompt in [("left", True), ("right", False)]:
        chats = [random_chat(rng, name != "Gemma 2") for _ in range(20)]
        expected = ["\n".join(turn["content"] for turn in chat if turn["role"] == "user") for chat in chats]
        texts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=prompt)
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        for call in (batch, {"input_ids": batch.input_ids}, {"route_on": texts}, {"route_on": chats}):
            routed.choose(**call)
            assert listener.heard == expected


@pytest.mark.parametrize("source", [None, TEMPLATES["ChatML"]])
def test_text_without_a_template_is_routed_whole(router, lora, tokenizer, source):
    tokenizer.chat_template, listener = source, Listener(router, "text")
    routed, texts = RoutedAdapters(listener, lora, tokenizer=tokenizer), ["One.\n\nuser\ntwo", "Three", ""]
    for call in ({"route_on": texts}, {"input_ids": tokenizer(texts, padding=True, return_tensors="pt").input_ids}):
        routed.choose(**call)
        assert listener.heard == texts


def test_a_router_of_ids_gets_the_ids_of_the_users_turns(router, lora, tokenizer):
    tokenizer.chat_template, listener = TEMPLATES["Llama 3"], Listener(router, "ids")
    chat = [{"role": "system", "content": "Be kind"}, {"role": "user", "content": "Stir it"}]
    prompts = [tokenizer.apply_chat_template(chat)["input_ids"], chat, "Stir it", tokenizer.encode("Stir it")]
    RoutedAdapters(listener, lora, tokenizer=tokenizer).choose(route_on=prompts)
    assert [list(ids) for ids in listener.heard] == [tokenizer.encode("Stir it")] * 4


def test_a_real_router_is_not_swayed_by_the_system_prompt(lora, tokenizer):
    router, tokenizer.chat_template = DomainRouter(width=8), TEMPLATES["Llama 2"]
    for domain, texts in TEXTS.items():
        router.learn(texts, domain=domain)
    system = {"role": "system", "content": " ".join(TEXTS["kitchen"])}
    chats = [[system, {"role": "user", "content": texts[0]}] for texts in TEXTS.values()]
    batch = tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt")
    routed = RoutedAdapters(router, lora, fallback=None, tokenizer=tokenizer)
    assert routed.choose(**batch) == routed.choose(chats) == ["kitchen", "court"]
    assert routed.choose(**batch, among=["court"]) == ["court", "court"]
    assert routed.generate(**batch, among=["court"], max_new_tokens=1).shape[1] == batch["input_ids"].shape[1] + 1
    with pytest.raises(TypeError, match="Hugging Face tokenizer, but got str"):
        RoutedAdapters(router, lora, tokenizer="a name")
