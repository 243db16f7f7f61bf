"""What is public in the built classes of the package `ortlane`. It needs `javap` on the PATH."""

import re
import subprocess


def package(root):
    classes = sorted((root / "build/java/target/classes/ortlane").glob("*.class"))
    listing = subprocess.check_output(["javap", "-public", *classes], text=True)
    listing = re.sub(r"\b(java\.lang|ortlane)\.(?=[A-Z])", "", listing)
    heading = r"(?m)^public (.*?)(?:class|interface) ([\w$]+)(.*) \{\n((?:  .*\n)*)"
    public = {name: rest for _, name, *rest in re.findall(heading, listing)}
    for name, (parents, body) in public.items():
        if name.partition("$")[0] in public:
            yield name + parents
            for member in body.splitlines():
                yield f"{name}: {member.strip().removeprefix('public ').removesuffix(';')}"
