// The commands under `wheelfarm admin` that say who may use the farm, and show who did.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/lab_ca.h"
#include "cli/render.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/table.h"
#include "common/net/token_file.h"

namespace wheelfarm {
namespace {

absl::StatusOr<v1::Token::Role> RoleIn(const Options& options) {
  if (options.cache) return v1::Token::CACHE;
  const std::string word = absl::AsciiStrToUpper(LowerAndTrim(options.role));
  v1::Token::Role role = v1::Token::ROLE_UNSPECIFIED;
  v1::Token::Role_Parse(word == "ADMIN" ? "ADMINISTRATOR" : word, &role);
  if (role != v1::Token::ROLE_UNSPECIFIED) return role;
  return absl::InvalidArgumentError((word.empty() ? "a token needs a role" : Quoted(options.role) + " is not a role") +
                                    "; give --role reader, submitter, worker, administrator or cache");
}

}  // namespace

absl::Status RunToken(const Options& options, const FarmAccess& farm) {
  if (farm.private_farm() != nullptr) {
    return absl::UnavailableError("a private farm ends with each command; set WHEELFARM_COORDINATOR to a lab's farm");
  }
  v1::CreateTokenRequest request;
  request.set_name(PrintableLine(options.subject));
  ASSIGN_OR_RETURN(const v1::Token::Role role, RoleIn(options));
  request.set_role(role);
  ASSIGN_OR_RETURN(const v1::CreateTokenResponse made, farm.client().CreateToken(request));
  if (made.replaced()) std::cerr << "The earlier token of that name no longer works.\n";
  if (options.json) {
    std::cout << Json(made);
  } else if (role == v1::Token::CACHE) {
    std::cerr << "These lines go in that person's ~/.bazelrc. The token cannot be shown again.\n";
    std::cout << "build --remote_cache=" << made.url() << "\nbuild --remote_header=\"Authorization=Bearer "
              << made.token() << "\"\nbuild --remote_download_outputs=all\n";
  } else {
    std::cerr << "This goes in " << (role == v1::Token::WORKER ? "the worker's --token-file" : "WHEELFARM_TOKEN")
              << ". It cannot be shown again.\n";
    std::cout << made.token() << '\n';
  }
  return absl::OkStatus();
}

absl::Status RunRevoke(const Options& options, const FarmAccess& farm) {
  v1::RevokeTokenRequest request;
  request.set_name(PrintableLine(options.subject));
  ASSIGN_OR_RETURN(const v1::RevokeTokenResponse response, farm.client().RevokeToken(request));
  if (response.name().empty())
    return absl::NotFoundError("no token is named " + Quoted(WithoutTokens(options.subject)) +
                               "; 'wheelfarm admin tokens' lists them");
  std::cout << (options.json ? Json(response) : "the token " + Quoted(response.name()) + " is revoked\n");
  return absl::OkStatus();
}

absl::Status RunTokens(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const v1::ListTokensResponse response, farm.client().ListTokens());
  std::vector<Row> rows = {{"NAME", "ROLE", "MADE"}};
  for (const v1::Token& token : response.tokens())
    rows.push_back({token.name(), EnumWord(v1::Token::Role_Name(token.role())), LocalTime(token.create_time())});
  std::cout << (options.json ? Json(response) : Table(rows));
  return absl::OkStatus();
}

absl::Status RunAudit(const Options& options, const FarmAccess& farm) {
  v1::ListAuditRequest request;
  request.set_page_size(options.limit);
  request.set_page_token(PrintableLine(options.page_token));
  request.set_user(PrintableLine(options.user));
  ASSIGN_OR_RETURN(const v1::ListAuditResponse response, farm.client().ListAudit(request));
  std::vector<Row> rows = {{"WHEN", "WHO", "FROM", "WHAT"}};
  for (const v1::AuditEntry& entry : response.entries()) {
    rows.push_back({LocalTime(entry.time()), entry.user().empty() ? "(the farm)" : entry.user(), entry.address(),
                    absl::StrCat(entry.action(), " ", entry.subject(),
                                 entry.outcome() == "done" ? "" : " (" + entry.outcome() + ")")});
  }
  PrintList(options, response, Table(rows), response.entries().empty(), "no changes", response.next_page_token());
  return absl::OkStatus();
}

absl::Status RunCerts(const Options& options, const UserSettings& /*settings*/, const CancellationToken& /*stop*/) {
  ASSIGN_OR_RETURN(const v1::Certificates files,
                   MakeCertificates(fs::absolute(options.subject).lexically_normal(), options.hosts));
  std::cerr << (files.ca_is_new() ? "made a CA, and" : "kept the CA, and made") << " a certificate that lasts until "
            << files.expires() << "; hand out only ca.pem, and keep ca.key safe\n";
  std::cout << (options.json ? Json(files)
                             : Table({{"coordinator",
                                       ShellCommand({"--tls-cert", files.cert_file(), "--tls-key", files.key_file()})},
                                      {"workers", ShellCommand({"--coordinator-ca", files.ca_file()})},
                                      {"users", "export WHEELFARM_CA=" + ShellWord(files.ca_file())}}));
  return absl::OkStatus();
}

}  // namespace wheelfarm
