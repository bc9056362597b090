#include "cli/python_tools/run.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {

absl::StatusOr<ProcessOutput> RunUntilStopped(const std::vector<std::string>& argv, const fs::path& directory,
                                              const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const Fd log, OpenFile(directory / "log", O_WRONLY | O_CREAT | O_TRUNC));
  ASSIGN_OR_RETURN(Process process, Process::Start({.argv = argv, .descriptors = {{1, log.get()}, {2, log.get()}}}));
  while (!stop.cancelled()) {
    if (const std::optional<int> exit_status = process.Wait(absl::Milliseconds(100)))
      return ProcessOutput{*exit_status, ReadFile(directory / "log").value_or("")};
  }
  return absl::CancelledError("interrupted");
}

absl::Status RunQuietly(const std::vector<std::string>& argv, const fs::path& directory,
                        const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const ProcessOutput output, RunUntilStopped(argv, directory, stop));
  return output.exit_status == 0 ? absl::OkStatus() : absl::AbortedError(LastLine(output.text));
}

absl::StatusOr<fs::path> CreateVenv(const std::string& python, const std::string& version, const fs::path& directory,
                                    const CancellationToken& stop) {
  RETURN_IF_ERROR(MakeDirectories(directory));
  std::vector<std::string> argv = {python.empty() ? "python" + version : python, "-m", "venv", "--system-site-packages",
                                   directory / "env"};
  if (version == "2.7") argv = {argv[0], "-m", "virtualenv", "--no-download", argv[3], argv[4]};
  const absl::Status status = RunQuietly(argv, directory, stop);
  if (status.ok()) return directory / "env/bin/python";
  return stop.cancelled() ? status
                          : absl::InvalidArgumentError(absl::StrCat(status.message(), "; give --python a Python ",
                                                                    version, " that can make virtual environments"));
}

}  // namespace wheelfarm
