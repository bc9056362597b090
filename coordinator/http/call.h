#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/http/messages.h"
#include "coordinator/http/templates.h"
#include "coordinator/services/services.h"

namespace wheelfarm {

// A request that has been let in. A stream may keep a copy.
struct WebCall {
  const Services& farm;
  const DashboardFiles& files;
  HttpRequest request;
  // What stood for the star in its route.
  std::string subject;
  // Its check_connected fails once the token or the session has ended, or the farm stops.
  Caller caller;
  std::optional<Session> session;
  // The query, or for a POST the form.
  HttpFields fields;
  std::shared_ptr<RateLimiter::Permit> permit;
};

using WebHandler = absl::StatusOr<HttpResponse> (*)(const WebCall&);

}  // namespace wheelfarm
