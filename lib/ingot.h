/* ingot: run, measure and quantize GGUF language models. See ingot(3). */
#ifndef INGOT_H
#define INGOT_H

#include "ingot/base.h"
#include "ingot/calibrate.h"
#include "ingot/chat.h"
#include "ingot/convert.h"
#include "ingot/divergence.h"
#include "ingot/generate.h"
#include "ingot/gguf.h"
#include "ingot/grammar.h"
#include "ingot/hub.h"
#include "ingot/model.h"
#include "ingot/quant.h"
#include "ingot/quantize.h"
#include "ingot/sampling.h"
#include "ingot/session.h"
#include "ingot/tokenizer.h"

#endif
