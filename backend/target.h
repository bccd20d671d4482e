// The chips that can be simulated.
#pragma once
