"""Installed copies work with the source and the build gone, for a user who is not root."""

import os
import shutil

from support import ROOT, VigilTest

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
# An enclosing make must not pass on its variables, such as BUILD.
FRESH_MAKE = {"MAKEFLAGS": "", "BUILD": "build", "DESTDIR": ""}


class Install(VigilTest):
    def clone_working_tree(self):
        """A clone from a git URL, of the files as they are now, committed or not."""
        git = ["git", f"--git-dir={self.folder}/origin.git", f"--work-tree={ROOT}"]
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        self.run_command("git", "init", "--bare", "origin.git", status=0)
        self.run_command(*git, "add", "--all", status=0)
        self.run_command(*git, *author, "commit", "--message=Snapshot", status=0)
        self.run_command("git", "clone", f"file://{self.folder}/origin.git", "source tree", status=0)
        return self.folder / "source tree"

    def check_prefix(self, prefix, program):
        work = self.folder / f"work-{prefix.name}"
        work.mkdir()
        work.chmod(0o777)
        (work / "link").symlink_to(prefix / "bin/vigil")

        def run(*command, status=0):
            return self.run_command(*command, cwd=work, status=status, **NOBODY)

        for checker in (prefix / "bin/vigil", prefix / "lib/vigil/compat/valgrind", work / "link"):
            result = run(checker, "--error-exitcode=9", program, status=9)
            self.assertIn("Invalid write of size 1", result.stderr)
            self.assertIn("new_item (inventory.c:18)", result.stderr)
        run(prefix / "bin/vigil", "--xml=yes", "--xml-file=report.xml", program)
        self.assertIn("4 distinct errors", run(prefix / "bin/vigil-report", "report.xml").stdout)

        for page, option in (("vigil", "--track-origins"), ("vigil-report", "--sarif")):
            manual = run("man", "--warnings", "--encoding=ascii", "-l", prefix / f"share/man/man1/{page}.1")
            self.assertIn(option, manual.stdout)
            self.assertNotIn("warning", manual.stderr)
        self.assertTrue((prefix / "share/bash-completion/completions/vigil").is_file())

    def test_a_moved_prefix_and_the_package_outlive_their_source(self):
        self.folder.chmod(0o755)
        program = self.compile(ROOT / "examples/inventory.c")
        source = self.clone_working_tree()
        for target in (["install", f"PREFIX={self.folder}/first place"], ["package"]):
            self.run_command("make", *target, cwd=source, env=FRESH_MAKE, timeout=800, status=0)
        (package,) = source.glob("build/*.deb")
        self.assertIn("libzydis", self.run_command("dpkg-deb", "--field", package, "Depends").stdout)
        # Unpacked rather than installed: a test must not change the machine. The package has no scripts.
        self.run_command("dpkg-deb", "--extract", package, "unpacked", status=0)
        (self.folder / "first place").rename(self.folder / "moved")
        shutil.rmtree(source)

        self.check_prefix(self.folder / "moved", program)
        self.check_prefix(self.folder / "unpacked/usr", program)
