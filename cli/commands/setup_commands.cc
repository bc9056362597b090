// The commands that set a user's machine up: login, logout and completion.
#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/login/login.h"
#include "cli/login/login_files.h"
#include "common/base/process.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

void PrintLogin(const v1::Login& login, const std::string& summary, const ResultPrinter& printer) {
  for (const std::string& file : login.files()) std::cerr << "changed " << PrintableLine(file) << '\n';
  for (const char* variable : {"WHEELFARM_COORDINATOR", "WHEELFARM_TOKEN", "WHEELFARM_CA"}) {
    if (!GetEnv(variable).empty()) std::cerr << variable << " is set, and overrides a login; unset it\n";
  }
  printer.Print(login, PrintableLine(summary) + "\n");
}

struct LoginFlags {
  std::string url;
  std::string fingerprint;

  void Declare(CLI::App& app) {
    AddPositional(app, "URL", url, "The address of the farm's dashboard");
    app.add_option("--fingerprint", fingerprint, "The fingerprint that the farm's CA must have (default: ask)")
        ->type_name("SHA256");
  }
};

absl::Status RunLogin(const LoginFlags& flags, const ResultPrinter& printer, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const v1::Login login, LogIn(flags.url, flags.fingerprint, stop));
  if (!GetEnv("PIP_CONFIG_FILE").empty())
    std::cerr << "PIP_CONFIG_FILE hides pip's usual config, so use the pip lines that this command prints\n";
  const std::string who = login.user().empty() ? "with no token, so only to read" : "as " + login.user();
  PrintLogin(login, absl::StrCat("logged in to ", login.url(), " ", who), printer);
  return absl::OkStatus();
}

absl::Status RunLogout(const NoFlags& /*flags*/, const ResultPrinter& printer, const CancellationToken& /*stop*/) {
  ASSIGN_OR_RETURN(const std::vector<fs::path> files, RemoveLogin(UserFiles::Locate()));
  v1::Login login;
  for (const fs::path& file : files) login.add_files(file);
  PrintLogin(login, files.empty() ? "there was no login" : "logged out", printer);
  return absl::OkStatus();
}

struct CompletionFlags {
  std::string shell;

  void Declare(CLI::App& app) { AddPositional(app, "SHELL", shell, "bash, zsh or fish"); }
};

absl::Status RunCompletion(const CompletionFlags& flags, const ResultPrinter& /*printer*/,
                           const CancellationToken& /*stop*/) {
  const std::string shell = fs::path(LowerAndTrim(flags.shell)).filename();  // People write $SHELL.
  if (shell != "bash" && shell != "zsh" && shell != "fish")
    return absl::InvalidArgumentError("there is no completion for " + Quoted(flags.shell) + "; give bash, zsh or fish");
  ASSIGN_OR_RETURN(const std::string script, ReadFile(DataDirectory() / "completion" / ("wheelfarm." + shell)));
  std::cout << script;
  return absl::OkStatus();
}

}  // namespace

void AddSetupCommands(const CommandGroup& group) {
  group.Add("login", RunLogin, "Set up this command, pip and uv for a lab's farm; reads a token from standard input",
            "login https://head.lab.example:7071");
  group.Add("logout", RunLogout, "Remove the farm's address, token and CA from this machine", "logout");
  group.Add("completion", RunCompletion, "Print the script that completes commands and flags in a shell",
            "completion zsh");
}

}  // namespace wheelfarm
