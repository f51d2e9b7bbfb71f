// oneDNN's pooling primitives on the caller's arrays, called in a C loop.
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <stdbool.h>
#include <stdlib.h>

// Mirrored in harness/peers/onednn.py. The backward pass runs if `dx` is given.
typedef struct {
  dnnl_dims_t x_shape, y_shape, window, stride, gap, before, after;
  void *x, *y, *dy, *dx;
  int rank, threads;
  bool channels_last, average, count_padding;
} request;

enum { X, Y, DY, DX, WORKSPACE, ARRAYS };

typedef struct {
  dnnl_engine_t engine;
  dnnl_stream_t stream;
  dnnl_memory_desc_t x_layout, y_layout;
  dnnl_primitive_desc_t forward_choice, backward_choice;
  dnnl_primitive_t forward, backward;
  dnnl_memory_t arrays[ARRAYS];
  int threads;
} job;

void onednn_free(job *j) {
  for (int i = 0; i < ARRAYS; i++) dnnl_memory_destroy(j->arrays[i]);
  dnnl_primitive_destroy(j->forward);
  dnnl_primitive_destroy(j->backward);
  dnnl_primitive_desc_destroy(j->forward_choice);
  dnnl_primitive_desc_destroy(j->backward_choice);
  dnnl_memory_desc_destroy(j->x_layout);
  dnnl_memory_desc_destroy(j->y_layout);
  dnnl_stream_destroy(j->stream);
  dnnl_engine_destroy(j->engine);
  free(j);
}

static dnnl_alg_kind_t algorithm(const request *r) {
  if (!r->average) return dnnl_pooling_max;
  return r->count_padding ? dnnl_pooling_avg_include_padding : dnnl_pooling_avg_exclude_padding;
}

static bool prepare_forward(job *j, const request *r) {
  static const dnnl_format_tag_t tags[2][3] = {{dnnl_ncw, dnnl_nchw, dnnl_ncdhw},
                                               {dnnl_nwc, dnnl_nhwc, dnnl_ndhwc}};
  const dnnl_format_tag_t tag = tags[r->channels_last][r->rank - 3];
  return !(dnnl_engine_create(&j->engine, dnnl_cpu, 0) ||
           dnnl_stream_create(&j->stream, j->engine, dnnl_stream_default_flags) ||
           dnnl_memory_desc_create_with_tag(&j->x_layout, r->rank, r->x_shape, dnnl_f32, tag) ||
           dnnl_memory_desc_create_with_tag(&j->y_layout, r->rank, r->y_shape, dnnl_f32, tag) ||
           dnnl_pooling_forward_primitive_desc_create(
               &j->forward_choice, j->engine,
               r->dx ? dnnl_forward_training : dnnl_forward_inference, algorithm(r), j->x_layout,
               j->y_layout, r->stride, r->window, r->gap, r->before, r->after, NULL) ||
           dnnl_primitive_create(&j->forward, j->forward_choice) ||
           dnnl_memory_create(&j->arrays[X], j->x_layout, j->engine, r->x) ||
           dnnl_memory_create(&j->arrays[Y], j->y_layout, j->engine, r->y));
}

static bool prepare_backward(job *j, const request *r) {
  const_dnnl_memory_desc_t workspace =
      dnnl_primitive_desc_query_md(j->forward_choice, dnnl_query_workspace_md, 0);
  return !(dnnl_pooling_backward_primitive_desc_create(
               &j->backward_choice, j->engine, algorithm(r), j->x_layout, j->y_layout, r->stride,
               r->window, r->gap, r->before, r->after, j->forward_choice, NULL) ||
           dnnl_primitive_create(&j->backward, j->backward_choice) ||
           dnnl_memory_create(&j->arrays[DY], j->y_layout, j->engine, r->dy) ||
           dnnl_memory_create(&j->arrays[DX], j->x_layout, j->engine, r->dx) ||
           (!r->average &&
            dnnl_memory_create(&j->arrays[WORKSPACE], workspace, j->engine, DNNL_MEMORY_ALLOCATE)));
}

// NULL if oneDNN has no primitive for the request.
job *onednn_create(const request *r) {
  job *j = calloc(1, sizeof *j);
  if (!j) return NULL;
  j->threads = r->threads;
  omp_set_num_threads(j->threads);
  if (prepare_forward(j, r) && (!r->dx || prepare_backward(j, r))) return j;
  onednn_free(j);
  return NULL;
}

bool onednn_run(const job *j, int64_t calls) {
  const dnnl_exec_arg_t forward[] = {{DNNL_ARG_SRC, j->arrays[X]},
                                     {DNNL_ARG_DST, j->arrays[Y]},
                                     {DNNL_ARG_WORKSPACE, j->arrays[WORKSPACE]}};
  const dnnl_exec_arg_t backward[] = {{DNNL_ARG_DIFF_DST, j->arrays[DY]},
                                      {DNNL_ARG_DIFF_SRC, j->arrays[DX]},
                                      {DNNL_ARG_WORKSPACE, j->arrays[WORKSPACE]}};
  const int count = j->arrays[WORKSPACE] ? 3 : 2;
  omp_set_num_threads(j->threads);
  for (; calls > 0; calls--) {
    if (dnnl_primitive_execute(j->forward, j->stream, count, forward)) return false;
    if (j->backward && dnnl_primitive_execute(j->backward, j->stream, count, backward))
      return false;
  }
  return dnnl_stream_wait(j->stream) == dnnl_success;
}

const dnnl_version_t *onednn_version(void) { return dnnl_version(); }
