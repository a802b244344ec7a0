import words


def test_count(tmp_path):
    path = tmp_path / "text"
    path.write_text("one two three")
    assert words.count(path) == 3
