import random

from mpitrace.text.cutting import cut_apart


def test_cut_keeps_the_part_that_differs():
    names = {f"sm80_xmma_gemm_f32f32_tf32f32_tilesize{it}_stage3" for it in ("128x64", "256x64")}
    assert sorted(cut_apart(names | {"another_very_long_name_of_a_kernel"}, 24).values()) == [
        "another_very_long_name_…",
        "sm80_xmm…ize128x64_stag…",
        "sm80_xmm…ize256x64_stag…",
    ]


def test_texts_that_differ_in_two_places_stay_apart_and_fit():
    chance = random.Random(1)
    for _ in range(200):
        pieces = ["x" * chance.randrange(60) for _ in range(3)]
        texts = {f"{pieces[0]}{a}{pieces[1]}{b}{pieces[2]}" for a in "12" for b in "345"}
        cuts = set(cut_apart(texts, 22).values())
        assert (len(cuts), max(map(len, cuts)) <= 22) == (6, True)
