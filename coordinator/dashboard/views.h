// The parts that several pages show, and the queries of their links.
#pragma once

#include "common/catalog/catalog.h"
#include "common/http/messages.h"
#include "coordinator/dashboard/templates.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// Formats a time like "3 min ago".
std::string Ago(const google::protobuf::Timestamp& stamp);
// Formats a time like "2026-03-01 14:05 UTC".
std::string ExactTime(const google::protobuf::Timestamp& stamp);
// Returns a number from 0 to 100, with two decimals.
std::string Percent(double part, double whole);

// Gives the text a capital, unless it starts with a name, a path or a flag.
std::string Capitalize(std::string text);

// Returns a view for each string, which has it as `text`.
template <typename Strings>
Views Texts(const Strings& strings) {
  Views views;
  for (const std::string& text : strings) views.push_back({{"text", text}});
  return views;
}

// Adds a row for facts.html, unless the value is empty.
void AddFact(Views& facts, const std::string& name, const std::string& value);
Views SpecFacts(const v1::Spec& spec);

// Summarises a spec's CUDA version, capabilities, CPU features and Python in one line.
std::string FormatSpec(const v1::Spec& spec, const Catalog& catalog);

View JobRow(const v1::Job& job, const Catalog& catalog);
View WheelCard(const v1::Wheel& wheel, const Catalog& catalog);
View WorkerRow(const v1::Worker& worker);
Views CheckRows(const v1::Report& report);

// Adds each field of a form as "typed_NAME", so that the form can be shown again.
void AddTyped(const HttpFields& fields, View& view);

HttpFields WithoutFields(HttpFields fields, std::initializer_list<absl::string_view> names);

// Returns "?a=b&c=d" for the fields that have a value, or an empty string if none has.
std::string QueryOf(const HttpFields& fields);
// Removes the fields that say which page of a list it is.
HttpFields WithoutPaging(const HttpFields& fields);

// Sets what paging.html shows. The field `newer` has the tokens of the pages before this one.
void AddPaging(const HttpFields& fields, const std::string& next_token, View& view);

// Returns the path of the job that answered a submission, with a query that says how it did.
std::string JobLink(const v1::SubmitResponse& response);

}  // namespace wheelfarm
