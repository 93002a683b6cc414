from spanfold.stages import result_of, run_all


def job(name, stages, done):
    for stage in range(stages):
        done.append(f"{name}{stage}")
        yield
    return name


def test_jobs_take_turns_but_for_one_that_runs_alone():
    done, stages = [], {"a": 3, "b": 1, "c": 2, "X": 2, "Y": 2, "d": 2, "e": 2}
    run_all((job(name, count, done), name.isupper()) for name, count in stages.items())
    assert " ".join(done) == "a0 b0 c0 a1 c1 a2 X0 X1 Y0 Y1 d0 e0 d1 e1"


def test_one_job_gives_its_result():
    assert (result_of(job("a", 2, done := [])), done) == ("a", ["a0", "a1"])
