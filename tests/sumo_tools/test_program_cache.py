import pytest
from lxml import etree

from trafficopt import RunError
from trafficopt.sumo_tools.program_cache import run_cached_program


def convert_road(length_m, *options):
    files = {
        "nodes.xml": f'<nodes><node id="a" x="0" y="0"/><node id="b" x="{length_m}" y="0"/></nodes>'.encode(),
        "edges.xml": b'<edges><edge id="ab" from="a" to="b"/></edges>',
    }
    arguments = "-n", "nodes.xml", "-e", "edges.xml", "-o", "net.xml", *options
    return run_cached_program("netconvert", *arguments, output_name="net.xml", files=files)


def test_output_is_reused_only_for_equal_files_and_arguments(monkeypatch):
    outputs = convert_road(100), convert_road(200), convert_road(100, "--default.lanenumber=2")
    lengths = [etree.fromstring(output).xpath("edge/lane/@length") for output in outputs]
    assert lengths == [["100.00"], ["200.00"], ["100.00"] * 2]
    monkeypatch.setattr("subprocess.Popen", None)
    assert convert_road(100) == outputs[0]


def test_failure_is_not_cached(tmp_path):
    with pytest.raises(RunError, match="netconvert failed"):
        convert_road("long")
    assert not list(tmp_path.rglob("*.npz"))
