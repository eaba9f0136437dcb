// The text of a table function's query: a table's name in its place, and hints about its errors.
#pragma once

#include <string>

#include "extension/pg/boundary.h"

extern "C" {
#include <executor/spi.h>
}

namespace pgexact {

// "TABLE name" if the text is only a name, perhaps with its schema; or else the text itself.
std::string as_query(const std::string& text);

// SPI_prepare(). If a name is not found, the error says why the query may not see what its caller
// does. May raise an error.
SPIPlanPtr prepare_query(const char* sql);

}  // namespace pgexact
