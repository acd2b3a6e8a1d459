"""Seeded files and patches, valid and not, that crowd the format's corners."""

LINES = [
    *[
        "",
        "",
        "",
        "a",
        "a",
        "b",
        "c",
        "d",
        "}",
        "def f():",
        "    return x",
        "\treturn x",
        "a ",
        " a",
    ],
    *[
        "  ",
        "x = 'q' - \"r\"",
        "x = \u2018q\u2019 \u2013 \u201cr\u201d",
        "p q",
        "p\xa0q",
        "p\u2000q",
    ],
    *[
        "\u3000b",
        "c\x85",
        "d\x1c",
        "e\u2028f",
        "g\fh",
        "na\xefve \U0001f40b",
        "A",
        "@@",
        "+a",
        "-a",
    ],
    *["*** End Patch", "*** Add File: z"],
]
PADDING = [" ", "  ", "\t", "\xa0", "\u2001", "\x1f", "\r", "\v"]
STRAYS = [
    *[
        "",
        " ",
        "@@",
        "@@ ",
        "@@ a",
        "@@  a",
        "@@x",
        " @@",
        "@@ -1,2 +1,2 @@",
        "@@\ta",
        "+",
        "-",
        "x",
    ],
    *[
        "*** End of File",
        "*** End of File ",
        " *** End of File",
        "*** End Patch",
        "*** Begin Patch",
    ],
    *["\\ No newline at end of file", "*** Move to: stray", "*** Move to: ", "*** Add File: "],
    *["*** Environment ID: e", "*** Environment ID:", "*** Environment ID:e", "*** add file: y"],
    *["*** Add File:y", "*** Add File: extra", " *** Add File: indented", "*** Delete File: none"],
]


def case(rng):
    """The files of a tree, and a patch for it."""
    files, body = {}, []
    for index in range(rng.choice([1, 1, 1, 2, 3])):
        name = rng.choice(["f", "d/f", "s p", "\xe9"]) + str(index)
        lines = rng.choices(LINES[: rng.choice([8, 14, len(LINES)])], k=rng.randrange(12))
        action = rng.choices(["Update", "Add", "Delete"], [8, 1, 1])[0]
        body.append(f"*** {action} File: {name}")
        if action == "Add":
            body += [f"+{line}" for line in lines]
        elif rng.random() < 0.99:
            files[name] = _encode(rng, lines)
        if action == "Update":
            body += [f"*** Move to: new/dir/m{index}"] * (rng.random() < 0.15)
            body += _hunks(rng, lines)
    lines = ["*** Begin Patch", *body, "*** End Patch"]
    while rng.random() < 0.25:
        damage(rng, lines)
    if rng.random() < 0.04:
        lines = [rng.choice(["<<EOF", "<<'EOF'", '<<"EOF"', "<<END"]), *lines, "EOF"]
    newline = rng.choices(["\n", "\r\n", "\r\r\n", "\r\r\r\n"], [30, 3, 1, 1])[0]
    return files, rng.choice(["", "", "\n "]) + newline.join(lines) + rng.choice(["", "\n", "\n\n"])


def damage(rng, lines):
    index = rng.randrange(len(lines))
    kind = rng.randrange(5)
    if kind == 0 and len(lines) > 1:
        del lines[index]
    elif kind == 1:
        lines[index] = rng.choice(PADDING) + lines[index]
    elif kind == 2:
        lines[index] += rng.choice(PADDING)
    else:
        lines.insert(index, rng.choice(STRAYS))


def _encode(rng, lines):
    endings = rng.choice([["\n"], ["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
    text = "".join(line + rng.choice(endings) for line in lines)
    if rng.random() < 0.2:
        text = text.removesuffix("\n").removesuffix("\r")
    return text.encode() + b"\xff" * (rng.random() < 0.01)


def _hunks(rng, lines):
    body, cursor = [], 0
    for number in range(rng.choice([1, 1, 2, 3])):
        start = rng.randint(cursor, min(cursor + 3, len(lines)))
        if start > cursor and rng.random() < 0.3:
            body.append(f"@@ {_quote(rng, lines[rng.randrange(cursor, start)])}")
        elif number or rng.random() < 0.7:
            body.append("@@")
        cursor = min(start + rng.randrange(5), len(lines))
        for line in lines[start:cursor]:
            body += [f"+{rng.choice(LINES)}"] * (rng.random() < 0.25)
            body.append(rng.choice(" -" if line else [" ", "-", ""]) + _quote(rng, line))
        body += [f"+{rng.choice(LINES)}"] * (start == cursor or rng.random() < 0.4)
        if rng.random() < 0.15:
            body += rng.choice(
                [[""], ["-"], ["", "+"], ["-", "+"], ["", "+b"], ["+", "-"], ["", ""]]
            )
        if rng.random() < (0.3 if cursor == len(lines) else 0.03):
            body.append("*** End of File")
    return body


def _quote(rng, line):
    """The line as a careless author might quote it."""
    if rng.random() < 0.85:
        return line
    pad = rng.choice(PADDING)
    typographic = line.replace("'", "\u201b").replace("-", "\u2212").replace(" ", "\u2009")
    return rng.choice([line + pad, pad + line, line.strip(), typographic, rng.choice(LINES)])
