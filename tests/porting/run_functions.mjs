// run_functions.py for TensorFlow.js. Each function is written beside JOBS as a module, so that
// folder must reach node_modules.
// Usage: node run_functions.mjs JOBS RESULTS
import {readFileSync, writeFileSync} from 'node:fs';
import {pathToFileURL} from 'node:url';

const [jobs, results] = process.argv.slice(2);
const answers = [];
for (const job of JSON.parse(readFileSync(jobs, 'utf8'))) {
  const path = `${jobs}.${answers.length}.mjs`;
  writeFileSync(path, `${job.function}\nexport {pool, tf};\n`);
  try {
    const {pool, tf} = await import(pathToFileURL(path));
    const outputs = job.inputs.map((x) => pool(tf.tensor(x.data, x.shape)));
    // Cells travel as text, since JSON has no NaN or infinity.
    answers.push(outputs.map((y) => ({shape: y.shape, data: Array.from(y.dataSync(), String)})));
  } catch (error) {
    answers.push(String(error));
  }
}
writeFileSync(results, JSON.stringify(answers));
