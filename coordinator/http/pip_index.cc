#include "coordinator/http/pip_index.h"

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "common/base/json.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "standards/simple_index.pb.h"

namespace wheelfarm {
namespace {

using IndexPage = simple_index::Page;
using Entries = std::vector<IndexEntry>;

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

IndexPage PackagesPage(const Entries& entries) {
  std::set<std::string> packages;
  for (const IndexEntry& entry : entries) packages.insert(NormalPackageName(entry.wheel->spec().package()));
  IndexPage page;
  for (const std::string& package : packages) page.add_projects()->set_name(package);
  return page;
}

IndexPage FilesPage(const std::string& package, const Entries& entries) {
  IndexPage page;
  page.set_name(package);
  for (const IndexEntry& entry : entries) {
    const v1::Wheel& wheel = *entry.wheel;
    if (NormalPackageName(wheel.spec().package()) != package) continue;
    if (!absl::c_linear_search(page.versions(), wheel.version())) page.add_versions(wheel.version());
    IndexPage::File& file = *page.add_files();
    file.set_filename(wheel.filename());
    file.set_url("../../files/" + UrlEscape(wheel.filename()));
    file.mutable_hashes()->set_sha256(wheel.file().sha256());
    file.set_requires_python(wheel.requires_python());
    file.mutable_core_metadata()->set_sha256(wheel.metadata_sha256());
    file.set_yanked(entry.yanked);
    file.set_size(static_cast<double>(wheel.file().size_bytes()));
    file.mutable_upload_time()->set_seconds(wheel.create_time().seconds());
    *file.mutable_caveats() = wheel.caveats();
    if (!wheel.is_private()) file.set_provenance(file.url() + kProvenanceSuffix);
  }
  return page;
}

struct IndexPath {
  static std::optional<IndexPath> Parse(const std::string& text) {
    static const RE2 kPath("([^/]+)/(simple|files)(?:/([^/]+))?(/?)");
    IndexPath path;
    const bool matches = RE2::FullMatch(text, kPath, &path.index, &path.section, &path.name, &path.last_slash);
    return matches ? std::optional(path) : std::nullopt;
  }

  std::string index;
  std::string section;
  std::string name;
  std::string last_slash;
};

// `machine` is empty on a variant's index.
absl::StatusOr<HttpResponse> ServeFile(const WheelRepository& repository, const WebCall& call, const std::string& name,
                                       const Entries& entries, const std::string& machine) {
  for (const IndexEntry& entry : entries) {
    for (const absl::string_view suffix : {"", ".metadata", kProvenanceSuffix}) {
      if (name != absl::StrCat(entry.wheel->filename(), suffix)) continue;
      // A machine's listing does not follow the time of a wheel's last use.
      ASSIGN_OR_RETURN(const v1::Wheel wheel, machine.empty() ? *entry.wheel : repository.Get(entry.wheel->id()));
      const auto [sha256, type] = suffix.empty() ? std::pair(wheel.file().sha256(), "application/octet-stream")
                                  : suffix == ".metadata"
                                      ? std::pair(wheel.metadata_sha256(), "text/plain; charset=utf-8")
                                      : std::pair(wheel.provenance_sha256(), "application/json");
      ASSIGN_OR_RETURN(Fd file, suffix == kProvenanceSuffix ? repository.OpenProvenance(call.caller, wheel)
                                                            : repository.OpenFileOf(wheel, sha256));
      // A pip that has the wheel in its cache asks only for the metadata.
      suffix.empty() && !call.request.is_head ? repository.RecordDownload(call.caller, wheel, machine)
                                              : repository.RecordUse(wheel);
      HttpResponse response = HttpResponse::FileOrRange(std::move(file), sha256, call.request);
      if (response.file.valid()) response.headers["Content-Type"] = type;
      return response;
    }
  }
  return absl::NotFoundError("this index has no such file");
}

// Returns nothing if the path names a package of which the index has no wheel.
std::optional<HttpResponse> ServePage(const HttpRequest& request, const IndexPath& path, const Entries& entries) {
  if (path.name.empty())
    return path.last_slash.empty() ? Redirect("simple/") : Rendered(PackagesPage(entries), request);
  const std::string package = NormalPackageName(path.name);
  if (path.last_slash.empty() || package != path.name)
    return Redirect(absl::StrCat(path.last_slash.empty() ? "" : "../", UrlEscape(package), "/"));
  IndexPage page = FilesPage(package, entries);
  return page.files().empty() ? std::nullopt : std::optional(Rendered(std::move(page), request));
}

// Returns an empty string if this machine has no pip to ask.
const std::string& DefaultPackageIndex() {
  static const std::string kUrl = [] {
    const absl::StatusOr<ProcessOutput> hosts =
        RunAndCapture({"python3", "-I", DataDirectory() / "scripts/pip_hosts.py"}, absl::Seconds(30));
    std::string host;
    const bool found =
        hosts.ok() && hosts->exit_status == 0 && RE2::PartialMatch(hosts->text, R"((?m)^([\w.-]+)$)", &host);
    return found ? absl::StrCat("https://", host, "/simple/") : "";
  }();
  return kUrl;
}

}  // namespace

absl::StatusOr<HttpResponse> PipIndexApi::OfVariant(const WebCall& call) const {
  const std::optional<IndexPath> path = IndexPath::Parse(call.subject);
  if (!path) return absl::NotFoundError("no such page; an index is at /variants/LABEL/simple/");
  ASSIGN_OR_RETURN(const std::vector<v1::Wheel> listed, wheels.OnIndexOf(path->index));
  if (listed.empty()) return absl::NotFoundError("no wheel has this label; 'wheelfarm wheels' lists them");
  Entries entries;
  for (const v1::Wheel& wheel : listed)
    entries.push_back({&wheel, wheel.state() == v1::Wheel::YANKED ? wheel.reason() : ""});
  if (path->section == "files") return ServeFile(wheels, call, path->name, entries, /*machine=*/"");
  std::optional<HttpResponse> page = ServePage(call.request, *path, entries);
  if (!page) return absl::NotFoundError("this variant has no such package");
  return *std::move(page);
}

absl::StatusOr<HttpResponse> PipIndexApi::OfMachine(const WebCall& call) const {
  const std::optional<IndexPath> path = IndexPath::Parse(call.subject);
  if (!path) return absl::NotFoundError("no such page; an index is at /machines/NAME/simple/");
  ASSIGN_OR_RETURN(const std::shared_ptr<const IndexListing> listing, machine_index.List(path->index));
  if (path->section == "files") return ServeFile(wheels, call, path->name, listing->entries, LowerAndTrim(path->index));
  if (std::optional<HttpResponse> page = ServePage(call.request, *path, listing->entries)) return *std::move(page);
  // The official wheel of such a package may crash on the machine, and pip would prefer it for being newer.
  const auto is_built_here = [&](const Project& project) { return NormalPackageName(project.package) == path->name; };
  if (absl::c_any_of(catalog.projects, is_built_here)) {
    return absl::NotFoundError(
        absl::StrCat("the farm has no wheel of ", path->name,
                     " for this machine; 'wheelfarm coverage' says why, or what to install instead"));
  }
  const std::string& others = package_index.empty() ? DefaultPackageIndex() : package_index;
  if (others.empty())
    return absl::NotFoundError("the coordinator has no pip to name the usual index; set package_index in its config");
  return HttpResponse::Redirect(302, absl::StrCat(others, UrlEscape(path->name), "/"));
}

}  // namespace wheelfarm
