#include "vulkan/api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

static vulkan_api api;
static bool is_loaded;

static void load(void) {
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
    if (!loader) return;
    api.GetInstanceProcAddr = (PFN_vkGetInstanceProcAddr)dlsym(loader, "vkGetInstanceProcAddr");
    if (!api.GetInstanceProcAddr) return;
    const VkApplicationInfo application = {STYPE(APPLICATION_INFO), .pEngineName = "ingot",
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info = {STYPE(INSTANCE_CREATE_INFO),
                                       .pApplicationInfo = &application};
    if (VULKAN_EXTENSION_FUNCTION(&api, CreateInstance)(&info, NULL, &api.instance)) return;
    is_loaded = true;
#define X(name) is_loaded &= (api.name = VULKAN_EXTENSION_FUNCTION(&api, name)) != NULL;
    VULKAN_FUNCTIONS(X)
#undef X
}

const vulkan_api *vulkan_api_get(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded ? &api : NULL;
}
