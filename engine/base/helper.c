#include "base/helper.h"

static void *run(void *context) {
    Helper *helper = context;
    guard_run(&helper->guard, helper->work, helper->object);
    return NULL;
}

static void join(void *context) {
    Helper *helper = context;
    guard_drop(helper);
    pthread_join(helper->thread, NULL);
    guard_adopt(&helper->guard);
}

bool helper_start(Helper *helper, GuardAction *work, void *object) {
    *helper = (Helper){.work = work, .object = object};
    guard_init(&helper->guard, true);
    if (pthread_create(&helper->thread, NULL, run, helper) != 0)
        return false;
    guard_hold(join, helper);
    return true;
}

void helper_finish(Helper *helper) {
    join(helper);
    if (helper->guard.stop)
        guard_stop(helper->guard.stop);
}
