// Runs one TF.js call for each line of JSON on stdin, and answers with a line on stdout.
// Usage: node tfjs_server.cjs cpu|wasm
const readline = require('node:readline');
const tf = require('@tensorflow/tfjs');
require('@tensorflow/tfjs-backend-wasm');

// Cells travel as text, since JSON has no NaN or infinity.
const decode = ({shape, data}, dtype) => tf.tensor(data.map(Number), shape, dtype);
const encode = (tensor) => ({shape: tensor.shape, data: Array.from(tensor.dataSync(), String)});

function answer({name, args, dtype, x, dy}) {
  const layer = (input) => tf[name](input, ...args.map((value) => value ?? undefined));
  if (dy) return {dx: encode(tf.grad(layer)(decode(x, dtype), decode(dy, dtype)))};
  const y = layer(decode(x, dtype));
  return y.indexes ? {y: encode(y.result), indices: encode(y.indexes)} : {y: encode(y)};
}

function serve(line) {
  let reply;
  try {
    reply = tf.tidy(() => JSON.stringify(answer(JSON.parse(line))));
  } catch (error) {
    reply = JSON.stringify({error: error.message});
  }
  process.stdout.write(reply + '\n');
}

// The wasm backend logs its failures, and stdout is for replies.
console.log = console.error;

tf.setBackend(process.argv[2]).then((started) => {
  if (!started) throw new Error(`the ${process.argv[2]} backend did not start`);
  readline.createInterface({input: process.stdin}).on('line', serve);
});
