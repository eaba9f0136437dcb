// Copies rows between the host's buffer and their tiles. A thread takes one element.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

ARGUMENTS(MoveArguments, move);
layout(binding = 0) buffer HeldWords { uint held_words[]; };
layout(binding = 0) buffer HeldChunks { uvec4 held_chunks[]; };
layout(binding = 1) buffer HostWords { uint host_words[]; };
layout(binding = 1) buffer HostChunks { uvec4 host_chunks[]; };

void main() {
  const uint index = work_group * group_threads + lane;
  if (index >= move.rows * move.row_size) return;
  const uint number = host_words[index / move.row_size];
  const uint element = index % move.row_size;
  const uint piece =
      number / move.tile_rows * move.tile_pieces + move.first_piece + element / move.piece_size;
  const uint held =
      (piece * move.tile_rows + number % move.tile_rows) * move.piece_size + element % move.piece_size;
  const uint host = move.rows_at + index;
  if (move.is_wide != 0) {
    if (move.inwards != 0) held_chunks[held] = host_chunks[host];
    else host_chunks[host] = held_chunks[held];
  } else {
    if (move.inwards != 0) held_words[held] = host_words[host];
    else host_words[host] = held_words[held];
  }
}
