#include "worker/sandbox/sandbox.h"

#include <absl/strings/str_cat.h>

#include "common/base/clock.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// The output, then "=" and the exit status.
std::string RunIn(Sandbox& sandbox, const std::vector<std::string>& argv) {
  std::string output;
  const auto collect = [&](absl::string_view piece) {
    absl::StrAppend(&output, piece);
    return absl::OkStatus();
  };
  const int exit_status = Must(sandbox.Run({.argv = argv}, collect, CancellationToken()));
  return absl::StrCat(output, "=", exit_status);
}

TEST(SandboxTest, TheStepRunnerStartsInARootThatHasNoLibc) {
  const TempDirectory directory;
  fs::create_directory(directory / "root");
  fs::copy_file(ProgramDirectory() / "../tests/wheelfarm-static-step", directory / "root/step");
  const auto sandbox = Must(Sandbox::Start({.root = directory / "root", .scratch = directory / "scratch"}));
  EXPECT_EQ(RunIn(*sandbox, {"/step", "two words", "", "$HOME"}), "[two words][][$HOME] in /build/home=3");
  EXPECT_EQ(RunIn(*sandbox, {"/bin/sh"}), "/bin/sh: No such file or directory\n=127");
}

TEST(SandboxTest, WhatAStepLeavesRunningServesTheNextAndHoldsUpNeither) {
  const TempDirectory directory;
  const auto sandbox = Must(Sandbox::Start({.scratch = directory / "scratch"}));
  EXPECT_EQ(RunIn(*sandbox, {"sh", "-c", "sleep 9999 & echo $! > /tmp/server; printf started"}), "started=0");
  EXPECT_EQ(RunIn(*sandbox, {"sh", "-c", "kill -0 $(cat /tmp/server)"}), "=0");
}

TEST(SandboxTest, AStepHasNoInputNoPrivilegeAndNoHoldOnTheRunner) {
  const TempDirectory directory;
  const auto sandbox = Must(Sandbox::Start({.scratch = directory / "scratch"}));
  EXPECT_EQ(RunIn(*sandbox, {"cat"}), "=0");
  EXPECT_EQ(RunIn(*sandbox, {"grep", "CapEff", "/proc/self/status"}), "CapEff:\t0000000000000000\n=0");
  EXPECT_EQ(RunIn(*sandbox, {"sh", "-c", "ls /proc/$$/fd; true"}), "0\n1\n2\n=0");
  EXPECT_EQ(RunIn(*sandbox, {"sh", "-c", "kill -9 1; kill -9 $$"}), "=137");
  EXPECT_EQ(RunIn(*sandbox, {"id", "-un"}), "builder\n=0");
}

// The step holds 60 MB in four processes that share it, and has written a larger file.
constexpr const char* kHoldMemory = R"(
import os, time
with open("/tmp/file", "wb") as file:
    for _ in range(150): file.write(bytes(1 << 20))
held = b"x" * (60 << 20)
if os.fork() * os.fork(): print("holding", flush=True)
time.sleep(9999)
)";

TEST(SandboxTest, PeakMemoryCountsNoPageCacheAndSharedPagesOnce) {
  // Where the machine allows no control group, both rounds use the monitor.
  const ControlGroups groups = ControlGroups::Claim();
  for (const ControlGroups* with : {&groups, static_cast<const ControlGroups*>(nullptr)}) {
    const TempDirectory directory;
    const auto sandbox = Must(Sandbox::Start({.scratch = directory / "scratch"}, {.groups = with, .memory_mb = 1000}));
    std::string output;
    int checks_after_holding = 0;
    const auto until_measured = [&] {
      if (!output.empty() && sandbox->peak_memory_mb() >= 55) ++checks_after_holding;
      return checks_after_holding > 5 ? absl::AbortedError("measured") : absl::OkStatus();
    };
    const SandboxCommand command{.argv = {"/usr/bin/python3", "-c", kHoldMemory},
                                 .deadline = SteadyNow() + absl::Minutes(2),
                                 .check = until_measured};
    EXPECT_TRUE(absl::IsAborted(sandbox->Capture(command, output, CancellationToken()).status())) << output;
    EXPECT_LT(sandbox->peak_memory_mb(), 150);
  }
}

}  // namespace
}  // namespace wheelfarm
