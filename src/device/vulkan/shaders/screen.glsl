// What both shaders that screen a join's pairs are given.
#include "prelude.glsl"

ARGUMENTS(ScreenArguments, screen);
// The count takes the place of the first coefficients, and of the first pair.
layout(binding = 0) buffer Count { uint listed; };
layout(binding = 0) readonly buffer Coefficients { QueryCoefficients coefficients[]; };
layout(binding = 1) writeonly buffer Output { uvec4 pairs[]; };
// A tile's first piece has its rows' coefficients, and the others their codes.
layout(binding = 2) readonly buffer Queries { uvec4 queries[]; };
layout(binding = 3) readonly buffer Rows { uvec4 rows[]; };

uint piece_at(uint row, uint piece) {
  return (row / tile_rows * screen.tile_pieces + piece) * tile_rows + row % tile_rows;
}

RowCoefficients coefficients_of(uint row) {
  const vec4 header = as_float(rows[piece_at(row, 0)]);
  return RowCoefficients(header.x, header.y, header.z, header.w);
}

void put_pair(uint place, uint query, uint row, int product) {
  if (place < screen.room) pairs[1 + place] = uvec4(screen.query_origin + query, screen.row_origin + row, product, 0);
}

bool is_asked(uint row) { return row >= screen.first_row && row < screen.end_row; }
