import pytest
import training_checks
from harness import has_real_gpu

pytestmark = pytest.mark.skipif(not has_real_gpu(), reason="there is no GPU")
pytest.importorskip("torch", minversion="2.11")


def test_a_healthy_job_is_never_accused(tmp_path):
    training_checks.check_healthy_job("cuda", tmp_path)


def test_a_loop_that_keeps_one_batch_in_fifty_is_named_with_its_loader(tmp_path):
    training_checks.check_leaking_job("cuda", tmp_path)
