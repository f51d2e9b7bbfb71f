#pragma once

// The name of the fused activation that has this upper limit. 'NONE' if there is no such one.
const char *pk_tflite_activation(double high);
