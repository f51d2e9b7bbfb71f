// Runs one TF.js call for each line of JSON on stdin, and answers with a line on stdout.
const readline = require('node:readline');
const tf = require('@tensorflow/tfjs');

// Cells travel as text, since JSON has no NaN or infinity.
const decode = ({shape, data}, dtype) => tf.tensor(data.map(Number), shape, dtype);
const encode = (tensor) => ({shape: tensor.shape, data: Array.from(tensor.dataSync(), String)});

function answer({name, args, dtype, x, dy}) {
  const layer = (input) => tf[name](input, ...args.map((value) => value ?? undefined));
  if (dy) return {dx: encode(tf.grad(layer)(decode(x, dtype), decode(dy, dtype)))};
  const y = layer(decode(x, dtype));
  return y.indexes ? {y: encode(y.result), indices: encode(y.indexes)} : {y: encode(y)};
}

readline.createInterface({input: process.stdin}).on('line', (line) => {
  let reply;
  try {
    reply = tf.tidy(() => JSON.stringify(answer(JSON.parse(line))));
  } catch (error) {
    reply = JSON.stringify({error: error.message});
  }
  process.stdout.write(reply + '\n');
});
