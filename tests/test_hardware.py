import pytest
import torch

from divcap.hardware import choose_device, fast_at_bfloat16, fast_at_int8, largest_int8_weight


@pytest.mark.parametrize(
    ("cards", "builds", "expected"),
    [
        ([(6, 1)], "sm_75 sm_80 sm_120 compute_120", "cpu"),
        ([(7, 0)], "sm_75 sm_80", "cpu"),
        ([(8, 9)], "sm_75 sm_86 sm_90a", "cuda"),
        ([(12, 0)], "sm_80 sm_90", "cpu"),
        ([(12, 0)], "sm_80 compute_90", "cuda"),
        ([(6, 1), (12, 0)], "sm_75 sm_120", "cuda:1"),
        ([(9, 0)], "gfx90a", "cuda"),
    ],
)
def test_auto_takes_only_a_card_that_torch_was_built_for(monkeypatch, cards, builds, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", builds.split)
    assert str(choose_device()) == expected


ZEN_4 = {"avx2": True, "avx512_vnni": True, "avx512_bf16": True}


@pytest.mark.parametrize(
    ("features", "limit", "expected"),
    [
        (ZEN_4, "", (True, True, 127)),
        (ZEN_4, "ALL", (True, True, 127)),
        (ZEN_4, "AVX512_CORE_VNNI", (False, True, 127)),
        (ZEN_4, "avx2", (False, True, 63)),
        (ZEN_4, "SSE41", (False, False, 63)),
        ({"neon": True, "dot": True}, "", (False, True, 127)),
        ({"neon": True}, "", (False, False, 63)),
    ],
)
def test_formats_follow_what_onednn_may_use(monkeypatch, features, limit, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: "neon" not in features)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    monkeypatch.delenv("DNNL_MAX_CPU_ISA", raising=False)
    cpu = torch.device("cpu")
    assert (fast_at_bfloat16(cpu), fast_at_int8(cpu), largest_int8_weight()) == expected
