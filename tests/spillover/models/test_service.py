import json
import random
from pathlib import Path

import numpy as np
import pytest
from torchvision.transforms.functional import to_tensor

from spillover import InputError, create_attack, evaluate
from spillover.budget import to_levels
from spillover.models import endpoint
from spillover.models.loading import load_victim
from spillover.models.service import labels_in
from tests.commands import refusal, report, run, table
from tests.server import serving
from tests.stand_ins import random_images

LEVELS = to_levels(random_images(3))


@pytest.fixture
def service(surrogate, monkeypatch):
    monkeypatch.setattr(endpoint, "_FIRST_WAIT", 0.01)
    with serving(lambda image: {"label": int(surrogate.predict(image))}) as running:
        yield running


@pytest.mark.parametrize(
    ("reply", "labels"),
    [
        ("cat", ["cat"]),
        (np.int64(3), [3]),
        (["cat", "dog"], ["cat", "dog"]),
        (("cat", 0.9), ["cat"]),
        ([["cat", 0.9], ["dog", 0.1]], ["cat", "dog"]),
        ([{"label": "dog", "score": 0.1}, {"label": "cat", "score": 0.9}], ["cat", "dog"]),
        ({"predictions": [{"class": "cat"}]}, ["cat"]),
        ({"dog": 0.1, "cat": 0.9}, ["cat", "dog"]),
    ],
)
def test_answers_as_services_give_them(reply, labels):
    assert labels_in(reply) == labels


@pytest.mark.parametrize("reply", [None, "", [], {"error": "busy"}, [0.1, 0.9], {"label": None}])
def test_what_is_no_label_is_never_taken_for_one(reply):
    with pytest.raises(ValueError, match="holds no label"):
        labels_in(reply)


@pytest.mark.parametrize("send", ["body", "file", "json"])
def test_an_endpoint_gets_the_exact_pixels(service, surrogate, send):
    found = load_victim(service.spec | {"send": send}).answers(LEVELS)
    assert found == surrogate.predict(LEVELS / 255)[:, None].tolist()


def test_passing_failures_are_retried_after_longer_and_longer_waits(service):
    service.failures += ["silence", 503, 429, 500]
    assert load_victim(service.spec | {"timeout": 0.2}).answers(LEVELS[:1])
    assert service.requests[4].at - service.requests[3].at >= 0.08


@pytest.mark.parametrize(
    ("failures", "message"),
    [
        ([401], "status 401.* 1 attempt"),
        ([302], "status 302"),
        ([500] * 6, "6 attempt"),
        (["<html>Busy"], "no label"),
    ],
)
def test_a_failed_request_is_an_error(service, failures, message):
    service.failures += failures
    with pytest.raises(InputError, match=message):
        load_victim(service.spec).answers(LEVELS)


def test_the_rate_is_kept(service):
    load_victim(service.spec | {"rate": 10}).answers(LEVELS)
    assert service.requests[2].at - service.requests[0].at > 0.15


def test_a_capped_run_continues_asks_nothing_twice_and_writes_no_token(
    service, flags, surrogate_name, monkeypatch
):
    monkeypatch.setenv("MY_TOKEN", "sesame")
    victims = [surrogate_name, service.spec | {"token_env": "MY_TOKEN", "max_requests": 22}]
    command = (
        "test",
        *flags,
        "--model.attack",
        "fgsm",
        "--model.victims",
        json.dumps(victims),
        "--output",
        "out",
    )
    assert "max_requests" in refusal(*command)
    assert len(service.requests) == 22
    run(*command)
    assert len(service.requests) == 10 + 8 + 10  # Eight clean images twice, to see if it is random.
    assert {request.headers["Authorization"] for request in service.requests} == {"Bearer sesame"}
    assert not any(b"sesame" in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    direct, served = report("out")["results"]
    assert (served["asr"], served["clean_accuracy"]) == (direct["asr"], 100)
    assert len(table("out/records.csv")) == 20


def test_a_token_in_the_query_stays_out_of_errors(service, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "sesame")
    service.failures += ["silence"]
    spec = service.spec | {
        "token_env": "MY_TOKEN",
        "token_parameter": "key",
        "retries": 0,
        "timeout": 0.1,
    }
    with pytest.raises(InputError, match="Timeout") as failed:
        load_victim(spec).answers(LEVELS)
    assert service.requests[0].path.endswith("?key=sesame")
    assert "sesame" not in str(failed.value)


def test_a_vocabulary_of_its_own_is_held_to_its_clean_answers(surrogate):
    def tags(image):
        return [
            f"tag {index}"
            for index in surrogate(to_tensor(image)[None])[0].topk(3).indices.tolist()
        ]

    images, attack = random_images(20), create_attack("fgsm", surrogate, epsilon=4, bf16=False)
    found = evaluate(attack, tags, images, surrogate.predict(images))
    before, after = surrogate.predict(images), surrogate(attack(images)).topk(3).indices
    (row,) = found.results
    assert row.asr == row.top_label_changed == 5 * (after[:, 0] != before).sum()
    assert 0 < row.left_top_k == 5 * (after != before[:, None]).all(1).sum() < row.asr
    assert (row.clean_accuracy, found.black_box_mean) == (None, None)
    assert "Left the" in repr(found)
    with pytest.raises(InputError, match="cannot reach a target"):
        evaluate(attack, tags, images, targets=[1])


def test_a_random_service_is_refused(surrogate):
    draws = random.Random(0)
    with pytest.raises(InputError, match="random answers"):
        evaluate(
            create_attack("fgsm", surrogate), lambda image: draws.randrange(10), random_images(8)
        )
