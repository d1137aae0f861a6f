// Vectors to a plane, along their two principal components.

const ROUNDS = 40;

const dot = (a, b) => a.reduce((sum, value, place) => sum + value * b[place], 0);

export const minus = (a, b, times = 1) => a.map((value, place) => value - times * b[place]);

export const mean = (vectors) => vectors[0].map((_, place) => vectors.reduce((sum, vector) => sum + vector[place], 0) / vectors.length);

// By power iteration, from a fixed start, so that the same sample gives the same map.
function strongestDirection(vectors) {
  let direction = vectors[0].map((_, place) => Math.sin(place + 1));
  for (let round = 0; round < ROUNDS; round++) {
    const next = direction.map(() => 0);
    for (const vector of vectors) {
      const weight = dot(vector, direction);
      for (let place = 0; place < next.length; place++) next[place] += weight * vector[place];
    }
    const length = Math.sqrt(dot(next, next)) || 1;
    direction = next.map((value) => value / length);
  }
  return direction;
}

// Returns a function from a vector to [x, y].
export function plane(vectors) {
  const centre = mean(vectors);
  const centred = vectors.map((vector) => minus(vector, centre));
  const across = strongestDirection(centred);
  const down = strongestDirection(centred.map((vector) => minus(vector, across, dot(vector, across))));
  return (vector) => [across, down].map((direction) => dot(minus(vector, centre), direction));
}
