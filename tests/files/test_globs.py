import subprocess
import sys
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.shared.files.globs import Globs, check_globs


@pytest.mark.parametrize(
    ("glob", "matches", "misses"),
    [
        ("**/hold/**/*.wav", ["hold/a.wav", "hold/x/y/a.wav", "p/q/hold/a.wav"], ["withhold/a.wav"]),
        ("day*/*.mxf", ["day1/a.mxf"], ["day1/cam/a.mxf", "x/day1/a.mxf"]),
        ("a?b/*", ["a_b/c"], ["a/b/c"]),
        ("hold/**", ["hold/a", "hold/.x/b"], ["x/hold/a"]),
        ("*.{mov,m{xf,p4}}", ["a.mov", "x/a.MXF", "a.mp4"], ["a.m", "a.wav"]),
        ("{*.xml,cam/*.mov}", ["x/a.xml", "cam/a.mov"], ["x/cam/a.mov"]),
        ("A{008..010}", ["A009", "A010"], ["A011", "A9"]),
        ("./*.mov", ["a.mov"], ["x/a.mov"]),
        ("./cam/./*.mov", ["cam/a.mov"], ["x/cam/a.mov"]),
        ("cache/", ["cache", "x/cache"], ["caches"]),
        ("/media/in/hold", ["hold"], ["x/hold"]),
        ("C[0-9][!a].mov", ["c1b.mov"], ["c1a.mov", "cxb.mov"]),
        ("Cut [final]/*.{mov,mxf}", ["cut [final]/a.mxf"], ["Cut/a.mxf"]),
        ("{5A0C-11}", ["{5a0c-11}"], ["5A0C-11"]),
        ("{a,b}.mov", ["{a,b}.mov", "a.mov"], ["ab.mov"]),
        (r"*\[v2\]*", ["a [v2].mov"], ["v2.mov"]),
        ("!a*", ["!a.mov"], ["b.mov"]),
        ("CAFÉ/**/*", ["cafe\u0301/a"], ["cafe/a"]),
        ("cafe\u0301[12]", ["CAFÉ1"], ["cafe1"]),
        ("x/*.mov", ["x/\udcff\n.mov", "x/.a.mov"], ["x/a.mov\n"]),
        ("", [], ["a"]),
    ],
)
def test_a_glob_matches_as_in_a_shell(glob, matches, misses):
    globs = Globs([glob], "/media/in")
    assert [path for path in matches + misses if globs.match(path)] == matches


def fits(parts, names):
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**":
        return fits(parts[1:], names) or fits(parts, names[1:])
    return fnmatchcase(names[0], parts[0]) and fits(parts[1:], names[1:])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["**", "**", "a", "b", "*", "a*", "*b"]), min_size=1, max_size=5),
    st.sampled_from(["a", "*", "*b"]),
    st.lists(st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=7), min_size=10, max_size=20),
)
def test_double_stars_stand_for_any_folders_each_time(folders, last, paths):
    globs = Globs(["/".join([*folders, last])])
    for names in paths:
        assert globs.match("/".join(names)) == fits([*folders, last], names)


@pytest.mark.parametrize("globs", [["{1..999999999}"], ["{a,b}" * 40], ["{1..600}", "x{1..600}"]])
def test_braces_that_stand_for_too_much_are_refused(globs):
    with pytest.raises(ValueError, match="more than 1,000 globs"):
        check_globs(globs)


def test_plain_globs_load_no_library():
    program = (
        "import sys; from relay.shared.files.globs import Globs;"
        "print(Globs(['*.mov', '@eaDir']).match('a.mov'), 'wcmatch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False"]
