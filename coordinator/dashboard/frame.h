// What all pages share: the frame, the error page, and the guards against other sites.
#pragma once

#include "coordinator/http/call.h"

namespace wheelfarm {

// The template of that name, in the frame.
absl::StatusOr<HttpResponse> ShowPage(const WebCall& call, const std::string& name, const std::string& title,
                                      View view);

// The sign-in page, if that is what it takes.
HttpResponse ErrorPage(const WebCall& call, const absl::Status& status);

// `path` starts at the dashboard's top, without a slash. Links are relative, so that they work behind a proxy.
HttpResponse GoTo(const WebCall& call, const std::string& path);

// Two farms may share a host.
std::string SessionCookieName(const Services& farm);

// PERMISSION_DENIED if a browser says that another site sent it.
absl::Status CheckSameSite(const WebCall& call);
// PERMISSION_DENIED unless the form has the session's secret.
absl::Status CheckOwnForm(const WebCall& call);

}  // namespace wheelfarm
