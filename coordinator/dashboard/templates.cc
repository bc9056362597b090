#include "coordinator/dashboard/templates.h"

#include <kainjow/mustache.hpp>

#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

namespace mustache = kainjow::mustache;

mustache::data DataOf(const View& view) {
  mustache::data data;
  for (const auto& [key, value] : view) {
    mustache::data list(mustache::data::type::list);
    for (const View& item : value.list) list.push_back(DataOf(item));
    data.set(key, value.text.empty() ? list : mustache::data(EscapeBidiControls(value.text)));
  }
  return data;
}

absl::Status ReadAll(const fs::path& directory, std::map<std::string, std::string>& files) {
  for (const fs::path& path : ListOrEmpty(directory)) {
    ASSIGN_OR_RETURN(files[path.filename()], ReadFile(path));
  }
  return files.empty() ? absl::NotFoundError(directory.string() + " is missing; install Wheelfarm again")
                       : absl::OkStatus();
}

}  // namespace

absl::StatusOr<DashboardFiles> DashboardFiles::Load() {
  DashboardFiles files;
  RETURN_IF_ERROR(ReadAll(DataDirectory() / "templates", files.templates_));
  RETURN_IF_ERROR(ReadAll(DataDirectory() / "static", files.statics_));
  Sha256 digest;
  for (const auto& [name, bytes] : files.statics_) digest.Add(bytes);
  files.static_version_ = digest.FinishHex().substr(0, 12);
  return files;
}

absl::StatusOr<std::string> DashboardFiles::Render(const std::string& name, const View& view) const {
  mustache::data data = DataOf(view);
  for (const auto& entry : templates_) {
    const mustache::partial text = [&entry] { return entry.second; };
    data.set(entry.first, text);
    if (entry.first == name + ".html") data.set("page.html", text);
  }
  mustache::mustache frame("{{> frame.html}}");
  std::string html = frame.render(data);
  if (!frame.is_valid()) return absl::InternalError("the template " + name + " is broken: " + frame.error_message());
  return html;
}

absl::StatusOr<HttpResponse> DashboardFiles::Static(const std::string& name) const {
  const auto found = statics_.find(name);
  if (found == statics_.end()) return absl::NotFoundError("no such file");
  HttpResponse response = HttpResponse::Bytes(found->second);
  response.headers = {{"Content-Type", name.ends_with(".css")  ? "text/css; charset=utf-8"
                                       : name.ends_with(".js") ? "text/javascript; charset=utf-8"
                                                               : "image/svg+xml"},
                      {"Cache-Control", "max-age=31536000, immutable"}};
  return response;
}

}  // namespace wheelfarm
