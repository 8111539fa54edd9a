import codecs
import tracemalloc
from collections import Counter
from functools import reduce

import pytest
import torch

from core.graphs import read_graphs
from core.graphs.limits import MIB
from core.graphs.torch_files import load_saved
from core.models import load_model
from ugprompt.errors import InputError


class Call:
    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


ROWS = torch.ones(1, 2).expand(300_000, 2)
CALLS = {
    "bytearray": Call(bytearray, 200 * MIB),
    "doubled text": reduce(lambda text, _: Call(codecs.encode, text, "hex"), range(26), b"a"),
    "set of rows": Call(set, ROWS),
    "count of rows": Call(Counter, ROWS),
}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("kind", CALLS)
def test_a_pickle_that_asks_for_much_memory_is_refused_in_little(kind, zipped, tmp_path):
    path = tmp_path / "tiny.pt"
    torch.save({"x": CALLS[kind]}, path, _use_new_zipfile_serialization=zipped)
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            read_graphs(path, path.name)
        with pytest.raises(InputError):
            load_model(path, None, None)
        assert tracemalloc.get_traced_memory()[1] < 10 * MIB
    finally:
        tracemalloc.stop()


def test_a_stretched_tensor_is_not_copied_while_it_loads(tmp_path):
    copy = torch._utils._rebuild_device_tensor_from_cpu_tensor
    torch.save(Call(copy, ROWS, torch.float64, "cpu", False), tmp_path / "tiny.pt")
    assert not torch.is_tensor(load_saved(tmp_path / "tiny.pt", {}))


@pytest.mark.parametrize("zipped", [True, False])
def test_plain_values_beside_tensors_still_load_here_and_in_torch(zipped, tmp_path):
    path, plain = tmp_path / "saved.pt", [b"abc", bytearray(b"abc"), {1}, Counter([30, 60])]
    torch.save([torch.ones(2), plain], path, _use_new_zipfile_serialization=zipped)
    assert load_saved(path, {})[0].tolist() == [1, 1]
    assert torch.load(path, weights_only=True)[1] == plain
