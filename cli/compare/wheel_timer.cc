#include "cli/compare/wheel_timer.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <csignal>

#include "cli/python_tools/run.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/resolver/job_template.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kCancelPollInterval = absl::Milliseconds(100);

}  // namespace

absl::StatusOr<InstalledWheel> InstalledWheel::Install(const fs::path& wheel, const std::string& python,
                                                       const fs::path& directory, const Catalog& catalog,
                                                       const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const WheelFile file, WheelFile::Open(wheel));
  const WheelInfo& info = file.info;
  ASSIGN_OR_RETURN(const JobTemplate job, JobTemplate::ForImport(info, {}, "", {}, catalog));
  ASSIGN_OR_RETURN(const fs::path interpreter, CreateVenv(python, info.Python(), directory, stop));
  // pip goes by the file's name, which a download may have changed.
  const fs::path link = directory / info.Filename();
  std::error_code error;
  fs::create_symlink(fs::absolute(wheel), link, error);
  const auto pip = [&](const std::vector<std::string>& arguments, bool with_constraints) {
    std::vector<std::string> argv = {interpreter,   "-m", "pip", "install", "--disable-pip-version-check",
                                     "--no-compile"};
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    if (with_constraints) argv.insert(argv.end(), job.spec.pip_constraints().begin(), job.spec.pip_constraints().end());
    return WithContext(RunQuietly(argv, directory, stop), "pip cannot install " + PrintableLine(wheel.string()));
  };
  RETURN_IF_ERROR(pip({"--no-index", "--no-deps", "--ignore-installed", link}, /*with_constraints=*/false));
  // pip goes to its index only for what is missing.
  if (info.has_dependencies)
    RETURN_IF_ERROR(pip({absl::StrCat(info.package, "==", info.version)}, /*with_constraints=*/true));
  return InstalledWheel{PrintableLine(wheel.string()), job.spec.module(), interpreter};
}

absl::StatusOr<WheelTimer> WheelTimer::Start(const InstalledWheel& wheel, const fs::path& script,
                                             const CancellationToken& stop) {
  ASSIGN_OR_RETURN(Pipe requests, MakePipe());
  ASSIGN_OR_RETURN(Pipe replies, MakePipe());
  const int output = replies.write_end.get();
  ASSIGN_OR_RETURN(Process process,
                   Process::Start({.argv = {wheel.python, "-E", "-s", DataDirectory() / "command-scripts/time_wheel.py",
                                            wheel.module, script},
                                   .descriptors = {{0, requests.read_end.get()}, {1, output}, {2, output}}}));
  return WheelTimer(wheel, std::move(process), std::move(requests.write_end), std::move(replies.read_end), stop);
}

absl::StatusOr<double> WheelTimer::Time(const std::string& workload) {
  static const RE2 kReply(R"(\ntimed ([\d.]+)\n)", RE2::Latin1);
  WriteAll(requests_, workload + "\n").IgnoreError();  // If the process has exited, its output says why.
  std::string output;
  while (!stop_.cancelled()) {
    if (!WaitReadable(replies_, kCancelPollInterval)) continue;
    const std::string piece = ReadSome(replies_);
    output.erase(0, output.size() - std::min<std::size_t>(output.size(), 4096)).append(piece);
    if (double seconds = 0; RE2::PartialMatch(output, kReply, &seconds) && seconds > 0) return seconds;
    if (!piece.empty()) continue;
    const bool got_sigill = process_.Wait(absl::Seconds(10)) == 128 + SIGILL;
    if (workload == kScriptWorkload && !got_sigill)
      return absl::AbortedError(absl::StrCat("the script failed with ", wheel_.name, ": ", LastLine(output)));
    return absl::AbortedError(absl::StrCat(wheel_.name, " does not run here (",
                                           got_sigill ? "illegal instruction" : LastLine(output),
                                           "); 'wheelfarm inspect --for this-machine' may say why"));
  }
  return absl::CancelledError("interrupted");
}

}  // namespace wheelfarm
