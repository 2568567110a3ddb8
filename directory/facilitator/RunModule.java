import java.util.Arrays;

/** Runs the TRIPS module whose class is named first, with the other arguments. */
public class RunModule {
    public static void main(String[] args) throws Exception {
        Class<?> type = Class.forName(args[0]);
        Object argv = Arrays.copyOfRange(args, 1, args.length);
        if (!Runnable.class.isAssignableFrom(type)) {
            type.getMethod("main", String[].class).invoke(null, argv);
            return;
        }
        Object module;
        try {
            module = type.getConstructor(String[].class).newInstance(argv);
        } catch (NoSuchMethodException e) {
            module = type.getConstructor().newInstance();
        }
        ((Runnable) module).run();
    }
}
