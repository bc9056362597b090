// The admin commands that control who may use the farm, and show who did: token, revoke, tokens, audit and certs.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/civil_time.h>
#include <re2/re2.h>

#include <iostream>

#include "cli/admin/ca.h"
#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/output/format_farm.h"
#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/net/credentials.h"

namespace wheelfarm {
namespace {

struct TokenFlags {
  std::string name;
  std::string role;
  bool cache = false;
  std::string expires;

  void Declare(CLI::App& app) {
    AddPositional(app, "NAME", name, "Its holder's name. An earlier token of that name stops working");
    CLI::Option* role_flag =
        app.add_option("--role", role, "reader, submitter, worker or administrator")->type_name("ROLE");
    app.add_flag("--cache", cache, "Make a token with which a person's own Bazel can use the cache")
        ->excludes(role_flag);
    app.add_option("--expires", expires, "When it stops working: a time from now such as 90d or 12h, or a date")
        ->type_name("WHEN");
  }
};

absl::StatusOr<v1::Token::Role> ParseRoleFlag(const std::string& text) {
  const std::string word = absl::AsciiStrToUpper(LowerAndTrim(text));
  v1::Token::Role role = v1::Token::ROLE_UNSPECIFIED;
  v1::Token::Role_Parse(word == "ADMIN" ? "ADMINISTRATOR" : word, &role);
  if (role != v1::Token::ROLE_UNSPECIFIED) return role;
  return absl::InvalidArgumentError((word.empty() ? "a token needs a role" : Quoted(text) + " is not a role") +
                                    "; give --role reader, submitter, worker, administrator or cache");
}

// A date means the end of that day, in this machine's time zone.
absl::StatusOr<absl::Time> ParseExpiresFlag(const std::string& typed) {
  const std::string text = LowerAndTrim(typed);
  if (int64_t days = 0; RE2::FullMatch(text, R"((\d{1,6}) ?(?:d|days?))", &days))
    return absl::Now() + absl::Hours(24 * days);
  // An "m" could mean minutes or months.
  if (absl::Duration time; RE2::FullMatch(text, R"(\d{1,9}[hs])") && absl::ParseDuration(text, &time))
    return absl::Now() + time;
  if (absl::CivilDay day; absl::ParseCivilTime(text, &day) && day.year() <= 9999)
    return absl::FromCivil(day + 1, absl::LocalTimeZone()) - absl::Seconds(1);
  return absl::InvalidArgumentError(Quoted(typed) +
                                    " is not a time; give --expires days or hours such as 90d or 12h, or YYYY-MM-DD");
}

absl::Status RunToken(const TokenFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  if (farm.is_private())
    return absl::UnavailableError("a private farm ends with each command; set WHEELFARM_COORDINATOR to a lab's farm");
  ASSIGN_OR_RETURN(const v1::Token::Role role, ParseRoleFlag(flags.cache ? "cache" : flags.role));
  v1::CreateTokenRequest request;
  request.set_name(PrintableLine(flags.name));
  request.set_role(role);
  if (!flags.expires.empty()) {
    ASSIGN_OR_RETURN(const absl::Time expiry, ParseExpiresFlag(flags.expires));
    *request.mutable_expire_time() = ToTimestamp(expiry);
  }
  ASSIGN_OR_RETURN(const v1::CreateTokenResponse response, farm.client().CreateToken(request));
  if (response.replaced()) std::cerr << "The earlier token of that name no longer works.\n";
  if (printer.json()) {
    printer.Print(response);
  } else if (role == v1::Token::CACHE) {
    std::cerr << "These lines go in that person's ~/.bazelrc. The token cannot be shown again.\n";
    std::cout << "build --remote_cache=" << response.url() << "\nbuild --remote_header=\"Authorization=Bearer "
              << response.token() << "\"\nbuild --remote_download_outputs=all\n";
  } else {
    std::cerr << (role == v1::Token::WORKER ? "This goes in the worker's --token-file"
                                            : "Its holder runs '" + PrintableLine(response.login_command()) +
                                                  "' and enters this token, or sets WHEELFARM_TOKEN to it")
              << ". It cannot be shown again.\n";
    std::cout << response.token() << '\n';
  }
  return absl::OkStatus();
}

struct RevokeFlags {
  std::string name_or_token;

  void Declare(CLI::App& app) { AddPositional(app, "NAME", name_or_token, "A token's name, or the token itself"); }
};

absl::Status RunRevoke(const RevokeFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  v1::RevokeTokenRequest request;
  request.set_name(PrintableLine(flags.name_or_token));
  ASSIGN_OR_RETURN(const v1::RevokeTokenResponse response, farm.client().RevokeToken(request));
  if (response.name().empty()) {
    return absl::NotFoundError("no token is named " + Quoted(RedactTokens(flags.name_or_token)) +
                               "; 'wheelfarm admin tokens' lists them");
  }
  printer.Print(response, "the token " + Quoted(response.name()) + " is revoked\n");
  return absl::OkStatus();
}

absl::Status RunTokens(const NoFlags& /*flags*/, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const v1::ListTokensResponse response, farm.client().ListTokens());
  std::vector<TableRow> rows = {{"NAME", "ROLE", "MADE", "LAST USED", "EXPIRES"}};
  for (const v1::Token& token : response.tokens()) {
    const bool has_expired = FromTimestamp(token.expire_time()) <= absl::Now();
    rows.push_back(
        {token.name(), FormatEnumName(v1::Token::Role_Name(token.role())), FormatLocalTime(token.create_time()),
         token.has_use_time() ? FormatLocalTime(token.use_time()) : "never",
         token.has_expire_time() ? FormatLocalTime(token.expire_time()) + (has_expired ? " (expired)" : "") : "never"});
  }
  printer.Print(response, FormatTable(rows));
  return absl::OkStatus();
}

struct AuditFlags {
  std::string user;
  PagingFlags paging;

  void Declare(CLI::App& app) {
    app.add_option("--user", user, "Only this token's changes")->type_name("NAME");
    AddPagingFlags(app, paging);
  }
};

absl::Status RunAudit(const AuditFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  auto request = flags.paging.MakeRequest<v1::ListAuditRequest>();
  request.set_user(PrintableLine(flags.user));
  ASSIGN_OR_RETURN(const v1::ListAuditResponse response, farm.client().ListAudit(request));
  std::vector<TableRow> rows = {{"WHEN", "WHO", "FROM", "WHAT"}};
  for (const v1::AuditEntry& entry : response.entries()) {
    rows.push_back({FormatLocalTime(entry.time()), entry.user().empty() ? "(the farm)" : entry.user(), entry.address(),
                    absl::StrCat(entry.action(), " ", entry.subject(),
                                 entry.outcome() == "done" ? "" : " (" + entry.outcome() + ")")});
  }
  printer.PrintList(response, response.entries_size(), FormatTable(rows), "no changes", response.next_page_token());
  return absl::OkStatus();
}

struct CertsFlags {
  std::string directory;
  std::vector<std::string> hosts;

  void Declare(CLI::App& app) {
    AddPositional(app, "DIR", directory, "The directory for the keys and certificates");
    app.add_option("--host", hosts, "A name or address by which others reach the coordinator")
        ->type_name("HOST")
        ->delimiter(',')
        ->allow_extra_args(false);
  }
};

absl::Status RunCerts(const CertsFlags& flags, const CommandContext& context) {
  ASSIGN_OR_RETURN(const v1::Certificates files,
                   MakeCertificates(fs::absolute(flags.directory).lexically_normal(), flags.hosts));
  std::cerr << (files.ca_is_new() ? "made a CA, and" : "kept the CA, and made") << " a certificate that lasts until "
            << files.expires() << "; hand out only ca.pem, and keep ca.key safe\n";
  const std::vector<TableRow> rows = {
      {"coordinator", ShellCommand({"--tls-cert", files.cert_file(), "--tls-key", files.key_file()})},
      {"workers", ShellCommand({"--coordinator-ca", files.ca_file()})},
      {"users", "wheelfarm login URL --fingerprint " + files.ca_fingerprint()}};
  context.printer.Print(files, FormatTable(rows));
  return absl::OkStatus();
}

}  // namespace

void AddAccessCommands(const CommandGroup& group) {
  group.Add("token", RunToken, "Make a token for a person, a dashboard or a worker",
            "admin token alice --role submitter");
  group.Add("revoke", RunRevoke, "Make a token stop working at once", "admin revoke alice");
  group.Add("tokens", RunTokens, "List the tokens, with each one's role, last use and expiry", "admin tokens");
  group.Add("audit", RunAudit, "List who changed what, newest first", "admin audit --user alice");
  group.Add("certs", RunCerts, "Make a CA for the lab and a TLS certificate, or renew the certificate",
            "admin certs tls --host head.lab.example");
}

}  // namespace wheelfarm
