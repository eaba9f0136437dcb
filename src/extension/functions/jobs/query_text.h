// Prepares the query that a table function is given as text. A bare table name is accepted in its
// place, and is quoted before it goes into SQL.
#pragma once

#include <string>

#include "extension/pg/boundary.h"

extern "C" {
#include <executor/spi.h>
}

namespace pgexact {

// "TABLE name" if the text is only a name, perhaps with its schema; or else the text itself.
std::string as_query(const std::string& text);

// SPI_prepare(), with a hint for a name that the caller sees and the query does not. It may raise a
// PostgreSQL error, so call it inside pg().
SPIPlanPtr prepare_query(const char* sql);

}  // namespace pgexact
