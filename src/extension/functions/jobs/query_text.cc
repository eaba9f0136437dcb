#include "extension/functions/jobs/query_text.h"

#include <string_view>

extern "C" {
#include <mb/pg_wchar.h>
#include <utils/builtins.h>
#include <utils/varlena.h>
}

namespace pgexact {
namespace {

// How many bytes at the start of the text form a name, with its quotes and its schema.
size_t name_length(std::string_view text) {
  bool quoted = false;
  size_t length = 0;
  for (const unsigned char byte : text) {
    if (byte == '"') quoted = !quoted;
    if (!quoted && isalnum(byte) == 0 && !IS_HIGHBIT_SET(byte) &&
        strchr("\"._$", byte) == nullptr) {
      break;
    }
    ++length;
  }
  return length;
}

void explain_missing_name(void* query) {
  const int code = geterrcode();
  if (code != ERRCODE_UNDEFINED_TABLE && code != ERRCODE_UNDEFINED_FUNCTION &&
      code != ERRCODE_UNDEFINED_OBJECT) {
    return;
  }
  if (!InSecurityRestrictedOperation()) {
    if (code != ERRCODE_UNDEFINED_TABLE) return;
    errhint(
        "The query runs by itself, and cannot see an outer WITH or the tables of an outer FROM.");
    return;
  }
  const char* sql = static_cast<const char*>(query);
  const char* name =
      sql + pg_mbcharcliplen(sql, static_cast<int>(strlen(sql)), getinternalerrposition() - 1);
  const std::string_view found(name, name_length(name));
  const bool bare = !found.empty() && found.find('.') == std::string_view::npos;
  errhint(
      "A materialized view is filled with a search_path of its own. Write each name with its "
      "schema, as in public.%s.",
      bare ? pnstrdup(name, found.size()) : "items");
}

}  // namespace

std::string as_query(const std::string& text) {
  constexpr const char* spaces = " \t\r\n";
  const size_t start = text.find_first_not_of(spaces);
  if (start == std::string::npos) return text;
  std::string name = text.substr(start, text.find_last_not_of(spaces) + 1 - start);
  List* parts = NIL;
  if (name_length(name) < name.size() ||
      !pg([&] { return SplitIdentifierString(name.data(), '.', &parts); })) {
    return text;
  }
  std::string query = "TABLE ";
  for (const char* part : items<char>(parts)) {
    query.append(pg([&] { return quote_identifier(part); })).push_back('.');
  }
  query.pop_back();
  return query;
}

SPIPlanPtr prepare_query(const char* sql) {
  ErrorContextCallback callback{error_context_stack, explain_missing_name, const_cast<char*>(sql)};
  error_context_stack = &callback;
  SPIPlanPtr plan = SPI_prepare(sql, 0, nullptr);
  error_context_stack = callback.previous;
  return plan;
}

}  // namespace pgexact
