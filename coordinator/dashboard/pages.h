// The dashboard's pages, and what its forms do.
#pragma once

#include "coordinator/http/call.h"

namespace wheelfarm {

absl::StatusOr<HttpResponse> OverviewPage(const WebCall& call);
absl::StatusOr<HttpResponse> JobsPage(const WebCall& call);

absl::StatusOr<HttpResponse> JobPage(const WebCall& call);
absl::StatusOr<HttpResponse> CancelForm(const WebCall& call);
absl::StatusOr<HttpResponse> RetryForm(const WebCall& call);

absl::StatusOr<HttpResponse> ShareForm(const WebCall& call);
absl::StatusOr<HttpResponse> YankForm(const WebCall& call);
absl::StatusOr<HttpResponse> WheelsPage(const WebCall& call);
absl::StatusOr<HttpResponse> WheelPage(const WebCall& call);

absl::StatusOr<HttpResponse> WorkersPage(const WebCall& call);

absl::StatusOr<HttpResponse> RequestPage(const WebCall& call);
absl::StatusOr<HttpResponse> SubmitForm(const WebCall& call);

absl::StatusOr<HttpResponse> SignInPage(const WebCall& call);
absl::StatusOr<HttpResponse> SignIn(const WebCall& call);
absl::StatusOr<HttpResponse> SignOut(const WebCall& call);

}  // namespace wheelfarm
