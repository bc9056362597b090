#include "coordinator/web/pip_index.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <set>

#include "common/base/network.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/wheel/report.h"
#include "coordinator/store/wheel_records.h"

namespace wheelfarm {
namespace {

using Wheels = std::vector<v1::Wheel>;

HttpResponse PageOfLinks(absl::string_view title, absl::string_view links) {
  return HttpResponse::Html(absl::StrCat("<!DOCTYPE html>\n<html><head><title>", HtmlEscaped(title),
                                         "</title></head><body>\n", links, "</body></html>\n"));
}

// Relative, like all links here, so that the index works behind a proxy.
HttpResponse Redirect(const std::string& location) {
  HttpResponse response = HttpResponse::Text(301, "moved");
  response.headers["Location"] = location;
  return response;
}

HttpResponse PackagesPage(const std::string& variant, const Wheels& wheels) {
  std::set<std::string> packages;
  for (const v1::Wheel& wheel : wheels) packages.insert(NormalPackageName(wheel.spec().package()));
  std::string links;
  for (const std::string& package : packages) {
    absl::StrAppend(&links, "<a href=\"", UrlEscaped(package), "/\">", HtmlEscaped(package), "</a><br>\n");
  }
  return PageOfLinks(variant, links);
}

absl::StatusOr<HttpResponse> FilesPage(const std::string& package, const Wheels& wheels) {
  std::string links;
  for (const v1::Wheel& wheel : wheels) {
    if (NormalPackageName(wheel.spec().package()) != package) continue;
    absl::StrAppend(&links, "<a href=\"../../files/", UrlEscaped(wheel.filename()), "#sha256=", wheel.file().sha256(),
                    "\"");
    if (!wheel.requires_python().empty()) {
      absl::StrAppend(&links, " data-requires-python=\"", HtmlEscaped(wheel.requires_python()), "\"");
    }
    absl::StrAppend(&links, ">", HtmlEscaped(wheel.filename()), "</a><br>\n");
  }
  if (links.empty()) return absl::NotFoundError("this variant has no such package");
  return PageOfLinks(package, links);
}

absl::StatusOr<HttpResponse> WheelFile(const Farm& farm, const std::string& filename, const Wheels& wheels) {
  for (const v1::Wheel& wheel : wheels) {
    if (wheel.filename() != filename) continue;
    ASSIGN_OR_RETURN(Fd file, farm.blobs.OpenBlob(wheel.file().sha256()));
    return HttpResponse::File(std::move(file));
  }
  return absl::NotFoundError("this variant has no such file");
}

}  // namespace

absl::StatusOr<HttpResponse> ServePipIndex(const Farm& farm, absl::string_view path) {
  static const RE2 kPath("([^/]+)/(simple|files)(?:/([^/]+))?(/?)");
  std::string variant;
  std::string section;
  std::string name;
  std::string last_slash;
  if (!RE2::FullMatch(std::string(path), kPath, &variant, &section, &name, &last_slash)) {
    return absl::NotFoundError("no such page; an index is at /variants/LABEL/simple/");
  }
  ASSIGN_OR_RETURN(const Wheels wheels, WheelsOfVariant(farm.database, variant));
  if (wheels.empty()) return absl::NotFoundError("no wheel has this label; 'wheelfarm wheels' lists them");
  if (section == "files") return WheelFile(farm, name, wheels);
  if (name.empty()) return last_slash.empty() ? Redirect("simple/") : PackagesPage(variant, wheels);
  const std::string package = NormalPackageName(name);
  if (last_slash.empty() || package != name)
    return Redirect(absl::StrCat(last_slash.empty() ? "" : "../", UrlEscaped(package), "/"));
  return FilesPage(package, wheels);
}

void AddPipLinks(const std::string& public_url, v1::Wheel& wheel) {
  static const RE2 kPlainHttp("http://([^/]+).*");
  wheel.set_index_url(absl::StrCat(public_url, "/variants/", wheel.variant(), "/simple/"));
  // Dependencies come from pip's usual index. It cannot supply the wheel itself: public indexes take no local labels.
  std::vector<std::string> words = {"pip", "install", wheel.has_dependencies() ? "--extra-index-url" : "--index-url",
                                    wheel.index_url()};
  if (std::string authority; RE2::FullMatch(public_url, kPlainHttp, &authority)) {
    const absl::StatusOr<HostPort> address = HostPort::Parse(authority, 80);
    if (address.ok() && !address->IsLoopback()) words.insert(words.end(), {"--trusted-host", authority});
  }
  words.push_back(absl::StrCat(wheel.spec().package(), "==", wheel.version()));
  for (const std::string& requirement : RequirementsBeside(wheel)) words.push_back(requirement);
  wheel.set_pip_command(ShellCommand(words));
}

}  // namespace wheelfarm
