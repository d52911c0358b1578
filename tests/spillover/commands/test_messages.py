import socket

from huggingface_hub import constants

from tests.commands import refusal


def test_without_a_network_the_wait_and_the_error_take_a_line_each(monkeypatch, tmp_path, capsys):
    with socket.socket() as deaf:  # Ours, and not listening.
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        message = refusal("test")
    assert "Cannot load the model 'resnet18.tv_in1k'" in message
    assert "connection" in message
    (line,) = capsys.readouterr().err.splitlines()
    assert "Trying again" in line
