"""A results folder to review, and `fedheart review` as a process."""

import subprocess
from contextlib import contextmanager

from fedheart.results.folder import ResultsFolder
from fedheart.results.predict import predict
from tests.commands import COMMAND
from tests.hearts import beating, save_cine, thresholds


def results_in(folder):
    """Exams `calm` and `hard`: the second is more uncertain, and has its base last."""
    data, out = folder / "data", folder / "out"
    save_cine(data / "calm.nii")
    save_cine(data / "hard.nii", beating()[:, :, ::-1])
    (data / "cases.csv").write_text(
        "image,patient,split,sex,height_cm,weight_kg\n"
        "calm.nii,007,test,f,160,60\nhard.nii,-8,validation,f,100,16\n"
    )
    _, hard = predict(thresholds(), [data], out).results
    doubtful = hard.model_copy(update={"uncertainty": 0.3})
    ResultsFolder(out).result("hard").write_text(doubtful.model_dump_json())
    return out


@contextmanager
def reviewing(out):
    """The running process and its address."""
    command = [*COMMAND, "review", str(out)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()
