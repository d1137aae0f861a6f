// Threads that work through the same phases in order, each taking whichever task is next.
//
// A thread that the system holds back delays the others only by the task that it has in hand.
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "simd.h"

enum { SPINS = 4000 };  // Most waits are shorter than it takes to sleep and wake.

struct phase {
    _Alignas(64) atomic_long taken;
    atomic_long finished;
};

struct team {
    struct phase *phases;  // Zeroed.
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t advanced;
};

struct member {
    struct team *team;
    int64_t phase;
    bool has_task;
};

static void await(struct team *team, struct phase *phase, int64_t tasks) {
    for (int spin = 0; spin < SPINS; spin++, relax()) {
        if (phase->finished == tasks) return;
    }
    pthread_mutex_lock(&team->lock);
    team->sleepers++;
    while (phase->finished < tasks) pthread_cond_wait(&team->advanced, &team->lock);
    team->sleepers--;
    pthread_mutex_unlock(&team->lock);
}

// Finishes the member's task and gives it another. False once every task of the phase is finished.
static bool take(struct member *member, int64_t tasks, int64_t *task) {
    struct team *team = member->team;
    struct phase *phase = team->phases + member->phase;
    if (member->has_task && ++phase->finished == tasks && team->sleepers) {
        pthread_mutex_lock(&team->lock);
        pthread_cond_broadcast(&team->advanced);
        pthread_mutex_unlock(&team->lock);
    }
    member->has_task = (*task = phase->taken++) < tasks;
    if (!member->has_task) {
        await(team, phase, tasks);
        member->phase++;
    }
    return member->has_task;
}
