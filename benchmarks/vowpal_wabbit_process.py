"""Vowpal Wabbit in a process of its own, so that it can run on an older Python than Polyarm does.

Its argument is the learner's options. Each line of input is JSON: the examples to learn from, and then those
to predict. Each line of output is the predictions.
"""

import json
import sys

from vowpalwabbit import Workspace

if __name__ == "__main__":
    learner = Workspace(sys.argv[1])
    for line in sys.stdin:
        to_learn, to_predict = json.loads(line)
        for example in to_learn:
            learner.learn(example)
        print(json.dumps([learner.predict(example) for example in to_predict]), flush=True)
    learner.finish()
