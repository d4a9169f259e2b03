import torch
from safetensors.torch import save_file

from divcap.pretrained.kernels import Backend
from divcap.pretrained.weights import Weights


def test_cached_layers_are_used_while_whole_and_made_again_once_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("DIVCAP_CACHE", str(tmp_path / "cache"))
    save_file({"table": torch.arange(1.0, 257)}, tmp_path / "model.safetensors")
    reads = []

    def load():
        weights = Weights(tmp_path, Backend(torch.device("cpu"), "int8", torch.float32), "tiny")
        table = weights.tensor("table", lambda: reads.append(1) or weights.read("table")).tolist()
        weights.save()
        return table

    assert load() == load() == list(range(1, 257)) and len(reads) == 1
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))
    assert load() == load() == list(range(1, 257)) and len(reads) == 2
