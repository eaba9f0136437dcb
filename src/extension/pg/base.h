// PostgreSQL's base headers, and compat.h. Include any other PostgreSQL header after this one,
// inside extern "C". Only code under extension/ may include it.
#pragma once

// PostgreSQL redefines printf, gettext and others as macros, so their users must come first.
#include <cstdio>
#include <locale>
#include <string>

extern "C" {
// clang-format off
#include <postgres.h>
// clang-format on
#include <fmgr.h>
#include <miscadmin.h>
}

#include "extension/pg/compat.h"
