import pytest

from benchmarks import fashion
from tests.idx_files import mnist_files


def test_a_few_images_train_but_miss_the_target(tmp_path, capsys):
    for name, content in mnist_files(200)[0].items():
        (tmp_path / name).write_bytes(content)
    assert fashion.main([str(tmp_path), "--numpy", "--epochs", "4"]) == 1
    percent, rest = capsys.readouterr().out.split("%")
    assert 30 < float(percent) < 90 and rest.startswith(" of 200 test images")


def test_a_folder_without_the_files_is_explained(tmp_path, capsys):
    with pytest.raises(SystemExit):
        fashion.main([str(tmp_path), "--numpy"])
    assert "has no train-images-idx3-ubyte" in capsys.readouterr().err
