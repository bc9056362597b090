#include "coordinator/http/pip_index.h"

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "standards/simple_index.pb.h"

namespace wheelfarm {
namespace {

using IndexPage = simple_index::Page;
using Wheels = std::vector<v1::Wheel>;

constexpr const char* kJson = "application/vnd.pypi.simple.v1+json";
constexpr const char* kHtml = "application/vnd.pypi.simple.v1+html";
constexpr const char* kPlainHtml = "text/html; charset=utf-8";
constexpr const char* kApiVersion = "1.1";
constexpr const char* kProvenanceSuffix = ".provenance.json";

// Returns the type that the client weighs highest. A client that names none of ours gets what a browser would.
const char* ChooseType(const std::string& accept) {
  static const RE2 kItem(R"(\s*(text/html|application/vnd\.pypi\.simple\.(?:v1|latest)\+(?:json|html))\s*(;.*)?)");
  static const RE2 kWeight(R"(;\s*q=([\d.]+))");
  const char* best = kPlainHtml;
  double best_weight = 0;
  const std::vector<std::string> items = absl::StrSplit(LowerAndTrim(accept), ',');
  for (const std::string& item : items) {
    std::string type;
    std::string parameters;
    double weight = 1;
    if (!RE2::FullMatch(item, kItem, &type, &parameters)) continue;
    RE2::PartialMatch(parameters, kWeight, &weight);
    if (weight <= best_weight) continue;
    best_weight = weight;
    best = type == "text/html" ? kPlainHtml : type.ends_with("json") ? kJson : kHtml;
  }
  return best;
}

std::string Attribute(const char* name, const std::string& value) {
  return value.empty() ? "" : absl::StrCat(" ", name, "=\"", HtmlEscape(value), "\"");
}

std::string AsHtml(const IndexPage& page) {
  std::string html =
      absl::StrCat("<!DOCTYPE html>\n<html><head><meta name=\"pypi:repository-version\" content=\"", kApiVersion,
                   "\"><title>", HtmlEscape(page.name().empty() ? "Packages" : page.name()), "</title></head><body>\n");
  for (const IndexPage::Project& project : page.projects())
    absl::StrAppend(&html, "<a href=\"", UrlEscape(project.name()), "/\">", HtmlEscape(project.name()), "</a><br>\n");
  for (const IndexPage::File& file : page.files()) {
    absl::StrAppend(&html, "<a", Attribute("href", file.url() + "#sha256=" + file.hashes().sha256()),
                    Attribute("data-requires-python", file.requires_python()),
                    Attribute("data-core-metadata", "sha256=" + file.core_metadata().sha256()),
                    Attribute("data-yanked", file.yanked()), ">", HtmlEscape(file.filename()), "</a>",
                    file.caveats().empty() ? "" : " (" + HtmlEscape(absl::StrJoin(file.caveats(), "; ")) + ")",
                    "<br>\n");
  }
  return html + "</body></html>\n";
}

HttpResponse Rendered(IndexPage page, const HttpRequest& request) {
  page.mutable_meta()->set_api_version(kApiVersion);
  const std::string type = ChooseType(request.accept);
  HttpResponse response = HttpResponse::Bytes(type == kJson ? StandardJson(page) : AsHtml(page));
  response.headers = {{"Content-Type", type}, {"Vary", "Accept"}, {"Cache-Control", "no-cache"}};
  return response;
}

// The location is relative, like all links here, so that the index works behind a proxy.
HttpResponse Redirect(const std::string& location) { return HttpResponse::Redirect(301, location); }

IndexPage PackagesPage(const Wheels& wheels) {
  std::set<std::string> packages;
  for (const v1::Wheel& wheel : wheels) packages.insert(NormalPackageName(wheel.spec().package()));
  IndexPage page;
  for (const std::string& package : packages) page.add_projects()->set_name(package);
  return page;
}

IndexPage FilesPage(const std::string& package, const Wheels& wheels) {
  IndexPage page;
  page.set_name(package);
  for (const v1::Wheel& wheel : wheels) {
    if (NormalPackageName(wheel.spec().package()) != package) continue;
    if (!absl::c_linear_search(page.versions(), wheel.version())) page.add_versions(wheel.version());
    IndexPage::File& file = *page.add_files();
    file.set_filename(wheel.filename());
    file.set_url("../../files/" + UrlEscape(wheel.filename()));
    file.mutable_hashes()->set_sha256(wheel.file().sha256());
    file.set_requires_python(wheel.requires_python());
    file.mutable_core_metadata()->set_sha256(wheel.metadata_sha256());
    if (wheel.state() == v1::Wheel::YANKED) file.set_yanked(wheel.reason());
    file.set_size(static_cast<double>(wheel.file().size_bytes()));
    file.mutable_upload_time()->set_seconds(wheel.create_time().seconds());
    *file.mutable_caveats() = wheel.caveats();
    if (!wheel.is_private()) file.set_provenance(file.url() + kProvenanceSuffix);
  }
  return page;
}

absl::StatusOr<HttpResponse> ServeFile(const WheelRepository& repository, const Caller& caller,
                                       const HttpRequest& request, const std::string& name, const Wheels& wheels) {
  for (const v1::Wheel& wheel : wheels) {
    for (const auto& [suffix, sha256, type] : {std::tuple{"", wheel.file().sha256(), "application/octet-stream"},
                                               {".metadata", wheel.metadata_sha256(), "text/plain; charset=utf-8"},
                                               {kProvenanceSuffix, wheel.provenance_sha256(), "application/json"}}) {
      if (name != wheel.filename() + suffix) continue;
      ASSIGN_OR_RETURN(Fd file, name.ends_with(kProvenanceSuffix) ? repository.OpenProvenance(caller, wheel)
                                                                  : repository.OpenFileOf(wheel, sha256));
      repository.RecordDownload(wheel);  // A pip that has the wheel in its cache asks only for the metadata.
      HttpResponse response = HttpResponse::FileOrRange(std::move(file), sha256, request);
      if (response.file.valid()) response.headers["Content-Type"] = type;
      return response;
    }
  }
  return absl::NotFoundError("this variant has no such file");
}

}  // namespace

absl::StatusOr<HttpResponse> ServePipIndex(const WheelRepository& repository, const Caller& caller,
                                           const HttpRequest& request, absl::string_view path) {
  static const RE2 kPath("([^/]+)/(simple|files)(?:/([^/]+))?(/?)");
  std::string variant;
  std::string section;
  std::string name;
  std::string last_slash;
  if (!RE2::FullMatch(std::string(path), kPath, &variant, &section, &name, &last_slash)) {
    return absl::NotFoundError("no such page; an index is at /variants/LABEL/simple/");
  }
  ASSIGN_OR_RETURN(const Wheels wheels, repository.OnIndexOf(variant));
  if (wheels.empty()) return absl::NotFoundError("no wheel has this label; 'wheelfarm wheels' lists them");
  if (section == "files") return ServeFile(repository, caller, request, name, wheels);
  if (name.empty()) return last_slash.empty() ? Redirect("simple/") : Rendered(PackagesPage(wheels), request);
  const std::string package = NormalPackageName(name);
  if (last_slash.empty() || package != name)
    return Redirect(absl::StrCat(last_slash.empty() ? "" : "../", UrlEscape(package), "/"));
  IndexPage page = FilesPage(package, wheels);
  if (page.files().empty()) return absl::NotFoundError("this variant has no such package");
  return Rendered(std::move(page), request);
}

}  // namespace wheelfarm
