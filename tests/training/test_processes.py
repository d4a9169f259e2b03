import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

PROGRAM = Path(__file__).with_name("two_processes.py")


def test_two_processes_give_the_gradients_of_one_and_write_one_model(tmp_path, tiny_data, tiny_encoder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared |= {"PYTHONPATH": str(PROGRAM.parents[1]), "OMP_NUM_THREADS": "1"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [sys.executable, PROGRAM, tmp_path, tiny_data, tiny_encoder]
    peers = [subprocess.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        alone = runpy.run_path(str(PROGRAM))["all_gradients"]()
        assert [peer.wait(300) for peer in peers] == [0, 0]
    finally:
        for peer in peers:
            peer.kill()
    for rank in "01":
        together = load_file(tmp_path / f"gradients-{rank}.safetensors")
        torch.testing.assert_close({name: together[name] for name in alone}, alone, atol=1e-4, rtol=1e-3)
    training = json.loads((tmp_path / "model/model.json").read_text())["training"]
    assert (
        training["finished"]
        and training["history"][1]["caption_loss"] < training["history"][0]["caption_loss"]
    )
