import pytest

from relay.executor.media.options import parse, words_of
from relay.executor.media.redirection import Redirection
from relay.shared.errors import StepFailed


def redirected(*words):
    return words_of(Redirection(lambda path: f"<{path}>").apply(parse(words)))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("-an a.wav -nostats b.wav -ss -1 -- -c.wav", "-an <a.wav> -nostats <b.wav> -ss -1 <-c.wav>"),
        ("-i in.mov -metadata title=a.mov -f null -", "-i in.mov -metadata title=a.mov -f null -"),
        ("-f flv rtmp://localhost/live", "-f flv rtmp://localhost/live"),
        ("-passlogfile:v log -pass:v 1", "-passlogfile:v <log> -pass:v 1"),
        ("-passlogfile:v log -pass:v 2", "-passlogfile:v log -pass:v 2"),
        ("-x265-params pass=2:stats=log:csv=a", "-x265-params pass=2:stats=log:csv=<a>"),
        ("-dump_attachment:t:0 font", "-dump_attachment:t:0 <font>"),
        ("-lavfi [0][1]psnr=a[x];[x]ssim@b=f=b", "-lavfi [0][1]psnr=<a>[x];[x]ssim@b=f=<b>"),
        ("-vf lut3d=file=a,metadata=print:file=-", "-vf lut3d=file=a,metadata=print:file=-"),
        (r"-af ametadata=print:file='/a\:b,c'", r"-af ametadata=print:file=</a\\:b\,c>"),
        ("-f lavfi -i color,vidstabdetect=result=a", "-f lavfi -i color,vidstabdetect=result=<a>"),
        ("-f tee a|[f=segment:segment_list=b]c d|e", "-f tee <a>|[f=segment:segment_list=<b>]<c> <d|e>"),
    ],
)
def test_only_what_ffmpeg_would_write_is_redirected(given, expected):
    assert redirected(*given.split()) == expected.split()


def test_a_script_that_names_a_file_to_write_is_spelt_out(tmp_path):
    (script := tmp_path / "graph").write_text("hflip,\nvflip")
    assert redirected("-filter_script:v", str(script)) == ["-filter_script:v", str(script)]
    script.write_text("hflip,\nmetadata=print:file=a\n")
    assert redirected("-filter_script:v", str(script)) == ["-filter:v", "hflip,\nmetadata=print:file=<a>"]


@pytest.mark.parametrize(
    "words",
    [["tee:a|b"], ["md5:a"], ["sftp://localhost/a"], ["-dump_attachment:t", ""], ["-init_seg_name", "../a"]],
)
def test_an_output_that_cannot_be_redirected_is_refused(words):
    with pytest.raises(StepFailed, match="Name a plain path"):
        redirected(*words)
