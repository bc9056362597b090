#pragma once

#include <absl/status/statusor.h>

#include <concepts>
#include <map>
#include <string>
#include <vector>

#include "common/http/messages.h"

namespace wheelfarm {

struct ViewValue;
// What a template shows. Empty text, like an empty list, leaves a section out.
using View = std::map<std::string, ViewValue>;
using Views = std::vector<View>;

// NOLINTBEGIN(google-explicit-constructor): a View is written as a list of pairs.
struct ViewValue {
  ViewValue() = default;
  ViewValue(std::string text) : text(std::move(text)) {}
  ViewValue(const char* text) : text(text) {}
  ViewValue(bool is_on) : text(is_on ? "yes" : "") {}
  template <std::signed_integral Number>
  ViewValue(Number number) : text(std::to_string(number)) {}
  ViewValue(Views list) : list(std::move(list)) {}

  std::string text;
  Views list;
};
// NOLINTEND(google-explicit-constructor)

// The Mustache templates and the static files, read once so that an upgrade cannot mix two versions. It is thread-safe.
class DashboardFiles {
 public:
  static absl::StatusOr<DashboardFiles> Load();

  // Renders the template "frame" around the named one. All of the view's text is escaped.
  absl::StatusOr<std::string> Render(const std::string& name, const View& view) const;

  absl::StatusOr<HttpResponse> Static(const std::string& name) const;
  // Returns a digest for the static files' URLs, so that a browser may cache them for good.
  const std::string& static_version() const { return static_version_; }

 private:
  std::map<std::string, std::string> templates_;
  std::map<std::string, std::string> statics_;
  std::string static_version_;
};

}  // namespace wheelfarm
